"""The checks of a rationale. They share no words with any writer.

The paper has three: schema, meta-action and trajectory. We add hindsight: a rationale must not cite what could only be
seen later. claims.py checks the teacher's prose against the facts.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping

from pydantic import ValidationError

from wildnav_data.episodes.episode import Episode
from wildnav_data.perceive.vocabulary import Vocabulary
from wildnav_data.teacher.rationale import DISTANCES_M, SIDES_DEG, Planning, Rationale
from wildnav_data.teacher.words import RIDDEN, mentions, plain
from wildnav_format.objects import GroundedObject

Frames = Iterable[list[GroundedObject] | None]

# A plan that ends on the border of two classes is rightly described by either.
SLACK_DEG = 5
SLACK_SHARE = 0.1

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
    for word, cited in mentions(text, vocabulary):
        if (cited & later and not cited & known) or RIDDEN.get(word) in later:
            yield f"hindsight: it mentions '{word}', which is seen only after the present"
    if found := _EVIDENCE.search(plain(text)):
        yield f"hindsight: it refers to the evidence ('{found[0]}')"


def _categories(frames: Frames) -> set[str]:
    return {seen.category for objects in frames for seen in objects or ()}
