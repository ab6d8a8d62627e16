from itertools import pairwise

import pytest

from tests.dataset.made import jpeg
from tests.teacher.server import completion
from tests.teacher.test_client import complete
from wildnav_data.pipeline.cache import Cache
from wildnav_data.screen.spans import REASONS
from wildnav_data.stages.explain import CachedReplies
from wildnav_data.teacher import screening
from wildnav_data.teacher.settings import TeacherSettings, VlmScreenSettings


@pytest.fixture
def screen(teacher, tmp_path):
    def run(seconds, labels, duration_s=None):
        """The teacher knows each image by its shade, and cannot know of a cut before the first."""
        images = {t: jpeg(8 * t) for t in seconds}
        label_of = {images[t]: label for t, label in labels.items()}

        def answer(request):
            first, *rest = (label_of.get(image, "clear") for image in request.images)
            return completion({"labels": ["clear" if first == "cut" else first, *rest]})

        teacher.answer = answer
        replies = CachedReplies(Cache.at(str(tmp_path)), "video")
        windows = list(screening.windows(images.items(), TeacherSettings(), VlmScreenSettings(), replies))
        ends = complete(teacher, [window.conversation for window in windows], requests=1)
        judged = zip((window.seconds for window in windows), ends, strict=True)
        spans = screening.intervals(judged, duration_s or max(seconds, default=0) + 1, "model")
        assert all(earlier.end_s <= later.start_s for earlier, later in pairwise(spans))
        return [(span.start_s, span.end_s, span.verdict) for span in spans]

    return run


def test_labels_become_intervals_across_windows(screen):
    labels = {0: "elevator", 1: "elevator", 2: "doorway", 8: "stairs", 9: "stairs", 10: "stairs", 24: "close_up"}
    assert screen(range(25), labels, duration_s=24.2) == [
        (0, 1.5, "elevator"),
        (1.5, 2.5, "doorway"),
        (7.5, 10.5, "stairs"),
        (23.5, 24.2, "close_up"),
    ]


@pytest.mark.parametrize("t", [1, 9, 10, 18, 19])
def test_no_cut_falls_between_windows(screen, t):
    assert screen(range(20), {t: "cut"}) == [(t - 1, t, "cut")]


def test_a_cut_across_missing_images_drops_the_gap(screen):
    assert screen([0, 1, 5, 6], {1: "stairs", 5: "cut"}) == [(0.5, 1, "stairs"), (1, 5, "cut")]


@pytest.mark.parametrize(("seconds", "requests"), [(0, 0), (1, 1), (10, 1), (11, 2), (19, 2)])
def test_clear_footage_is_kept_for_one_request_in_nine_seconds(screen, teacher, seconds, requests):
    assert screen(range(seconds), {}) == []
    assert len(teacher.requests) == requests


def test_what_could_not_be_screened_is_dropped(screen, teacher):
    teacher.script = [completion({"labels": ["clear"]}), completion({"labels": [{}] * 5}), completion("{", "length")]
    assert screen(range(5), {}) == [(0, 4.5, "unscreened")]


def test_every_verdict_is_a_known_reason():
    assert set(screening.VERDICTS) <= REASONS.keys()
