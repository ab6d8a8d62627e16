"""The checks of a rationale. They share no code with any writer.

The paper has three: schema, meta-action and trajectory. We add hindsight: a rationale must not cite what could only be
seen later.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from pydantic import ValidationError

from wildnav_data.episodes.episode import Episode
from wildnav_data.perceive.vocabulary import PEOPLE_LABELS, Vocabulary
from wildnav_data.teacher.rationale import DISTANCES_M, SIDES_DEG, Planning, Rationale
from wildnav_format.objects import PERSON, GroundedObject

Frames = Iterable[list[GroundedObject] | None]

# A plan that ends on the border of two classes is rightly described by either.
SLACK_DEG = 5
SLACK_SHARE = 0.1

_PEOPLE = ("men", "women", "children", "kid", "someone", "somebody", "crowd", "jogger", "passerby", "passersby")
_LOOSE_WORDS: dict[str, set[str]] = {
    **{word: {PERSON} for word in (*PEOPLE_LABELS, *_PEOPLE)},
    "vehicle": {"car", "truck", "bus", "train", "motorcycle"},
    "animal": {"animal", "dog"},
    "sign": {"traffic sign", "stop sign"},
    "red light": {"traffic light"},
    "green light": {"traffic light"},
}
"""Words of prose that no detector uses, or that stand for any one of several categories."""
_RIDDEN = {"cyclist": "bicycle", "bicyclist": "bicycle", "motorcyclist": "motorcycle"}
# A pedestrian crossing is no pedestrian, and "a pedestrian crossing the road" is one.
_AS_VERB = r" (?:the|my|in|from)\b"
_PLACE = rf"(?:crossing(?!{_AS_VERB})|lane|path|stop|station|park|zone|area|street|rack|track)s?\b"
_EVIDENCE = re.compile(
    r"\b(?:(?:future|later|next|upcoming|subsequent|evidence) (?:frame|picture|image)s?"
    r"|(?:privileged|verification) evidence|in hindsight)\b"
)


def check_rationale(rationale: Rationale | Mapping[str, object], episode: Episode) -> list[str]:
    """Every failure, each starting with the name of its check; empty if the rationale passes."""
    try:
        planning = Rationale.model_validate(rationale).planning
    except ValidationError as error:
        return schema_failures(error, "rationale")
    return [*_meta_action_failures(planning, episode), *_trajectory_failures(planning, episode)]


def schema_failures(error: ValidationError, whole: str) -> list[str]:
    return [f"schema: {'.'.join(map(str, problem['loc'])) or whole}: {problem['msg']}" for problem in error.errors()]


def _meta_action_failures(planning: Planning, episode: Episode) -> Iterator[str]:
    if planning.meta_action != episode.meta_action:
        yield f"meta-action: the plan says {planning.meta_action}, but the label is {episode.meta_action}"


def _trajectory_failures(planning: Planning, episode: Episode) -> Iterator[str]:
    x_m, y_m = map(float, episode.future[-1])
    distance_m, bearing_deg = math.hypot(x_m, y_m), math.degrees(math.atan2(y_m, x_m))
    truth = f"the path ends at x = {x_m:.1f} m, y = {y_m:.1f} m"
    bands = DISTANCES_M[episode.platform]

    min_m, max_m = bands[planning.end_distance]
    if not min_m * (1 - SLACK_SHARE) <= distance_m <= max_m * (1 + SLACK_SHARE):
        yield f"trajectory: the plan's end distance is '{planning.end_distance}', but {truth}"

    middle_deg, half_width_deg = SIDES_DEG[planning.end_side]
    has_side = distance_m > bands["none"][1] * (1 + SLACK_SHARE)
    if has_side and abs(math.remainder(bearing_deg - middle_deg, 360)) > half_width_deg + SLACK_DEG:
        yield f"trajectory: the plan's end side is '{planning.end_side}', but {truth}"


def hindsight_failures(rationale: Rationale, history: Frames, future: Frames, vocabulary: Vocabulary) -> Iterator[str]:
    """Yields mentions of what is seen only later. It goes by category, so it misses a second person who appears."""
    known = _categories(history)
    later = _categories(future) - known
    sentences = [*(text for _, text in rationale.analysis), rationale.planning.text]
    text = " . ".join([*sentences, *(seen.category for seen in rationale.perception)])
    text = re.sub(r"[\s_-]+", " ", text.casefold())
    meanings, pattern = _words(vocabulary)
    for word in dict.fromkeys(match[1] or f"{match[2]}y" for match in pattern.finditer(text)):
        cited = meanings.get(word, set())
        if (cited & later and not cited & known) or _RIDDEN.get(word) in later:
            yield f"hindsight: it mentions '{word}', which is seen only after the present"
    if found := _EVIDENCE.search(text):
        yield f"hindsight: it refers to the evidence ('{found[0]}')"


def _categories(frames: Frames) -> set[str]:
    return {seen.category for objects in frames for seen in objects or ()}


@lru_cache(maxsize=8)
def _words(vocabulary: Vocabulary) -> tuple[dict[str, set[str]], re.Pattern[str]]:
    """The categories that each word may stand for, and a pattern that finds the words, plurals included."""
    meanings = dict(_LOOSE_WORDS)
    for category in vocabulary:
        for label in (category.name, *category.prompts, *category.synonyms):
            word = re.sub(r"[\s_-]+", " ", label.casefold())
            meanings[word] = meanings.get(word, set()) | {category.name}
    words = sorted({*meanings, *_RIDDEN}, key=len, reverse=True)
    plain = "|".join(map(re.escape, words))
    in_y = "|".join(re.escape(word[:-1]) for word in words if word.endswith("y"))
    return meanings, re.compile(rf"\b(?:({plain})(?:e?s)?|({in_y})ies)\b(?! {_PLACE}|(?<=crossing){_AS_VERB})")
