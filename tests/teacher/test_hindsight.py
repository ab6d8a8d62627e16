import pytest

from tests.episodes.walks import cut, moments, path, seen, wander
from wildnav_data.perceive.vocabulary import Category, Vocabulary
from wildnav_data.perceive.vocabulary_file import URBAN
from wildnav_data.teacher.checks import hindsight_failures
from wildnav_data.teacher.rules import write_rationale

VOCABULARY = Vocabulary((*URBAN, Category(name="food-cart", moves=True, typical_height_m=2)))
PLAIN = write_rationale(cut(moments(path([1.3] * 9), objects=lambda _: []))[0])


def failures(rationale, before, later):
    history = [[seen(name, 5) for name in before], [], None, [], []]
    return list(hindsight_failures(rationale, history, [[], [seen(name, 5) for name in later], None], VOCABULARY))


@pytest.mark.parametrize(
    ("text", "before", "later", "fails"),
    [
        ("A dog may run out.", [], ["dog"], True),
        ("A dog may run out.", ["dog"], ["dog"], False),
        ("A dog may run out.", [], ["car"], False),
        ("Two BUSES are coming.", [], ["bus"], True),
        ("I let the lorries pass.", [], ["truck"], True),
        ("Children are playing.", [], ["person"], True),
        ("I stop at the traffic-light.", [], ["traffic light"], True),
        ("I am careful and there are many ways.", [], ["car", "person"], False),
        ("I use the pedestrian crossing by the bus stop.", [], ["person", "bus"], False),
        ("I see a pedestrian crossing the road.", [], ["person"], True),
        ("A vehicle is parked.", ["truck"], ["car"], False),
        ("A vehicle is parked.", [], ["bus"], True),
        ("A cyclist is coming.", ["person"], ["person", "bicycle"], True),
        ("I pass the Food Carts.", [], ["food-cart"], True),
        ("The future frames show a turn.", [], [], True),
        ("I will turn in the near future.", [], [], False),
    ],
)
def test_citing_what_is_seen_only_later_fails_in_any_field(text, before, later, fails):
    for part, field in [("planning", "text"), *(("analysis", name) for name, _ in PLAIN.analysis)]:
        changed = PLAIN.model_copy(update={part: getattr(PLAIN, part).model_copy(update={field: text})})
        assert bool(failures(changed, before, later)) == fails, field


def test_a_writer_that_cannot_see_the_future_passes():
    walk = wander(3, 200)
    for episode in cut(walk):
        future = [moment.objects for moment in walk[episode.t + 1 : episode.t + 6]]
        assert not list(hindsight_failures(write_rationale(episode), episode.history_objects, future, URBAN))
