"""The paper's three checks: schema, meta-action and trajectory. They share no code with any writer."""

import math
from collections.abc import Iterator, Mapping

from pydantic import ValidationError

from wildnav_data.episodes.episode import Episode
from wildnav_data.teacher.endpoints import DISTANCES_M, SIDES_DEG
from wildnav_data.teacher.rationale import Planning, Rationale

# A plan that ends on the border of two classes is rightly described by either.
SLACK_DEG = 5
SLACK_SHARE = 0.1


def check_rationale(rationale: Rationale | Mapping[str, object], episode: Episode) -> list[str]:
    """Every failure, each starting with the name of its check; empty if the rationale passes."""
    try:
        planning = Rationale.model_validate(rationale).planning
    except ValidationError as error:
        return schema_failures(error, "rationale")
    return [*_meta_action_failures(planning, episode), *_trajectory_failures(planning, episode)]


def schema_failures(error: ValidationError, whole: str) -> list[str]:
    return [f"schema: {'.'.join(map(str, fault['loc'])) or whole}: {fault['msg']}" for fault in error.errors()]


def _meta_action_failures(planning: Planning, episode: Episode) -> Iterator[str]:
    if planning.meta_action != episode.meta_action:
        yield f"meta-action: the plan says {planning.meta_action}, but the label is {episode.meta_action}"


def _trajectory_failures(planning: Planning, episode: Episode) -> Iterator[str]:
    x_m, y_m = map(float, episode.future[-1])
    distance_m, bearing_deg = math.hypot(x_m, y_m), math.degrees(math.atan2(y_m, x_m))
    truth = f"the path ends at x = {x_m:.1f} m, y = {y_m:.1f} m"
    bands = DISTANCES_M[episode.platform]

    least_m, most_m = bands[planning.end_distance]
    if not least_m * (1 - SLACK_SHARE) <= distance_m <= most_m * (1 + SLACK_SHARE):
        yield f"trajectory: the plan's end distance is '{planning.end_distance}', but {truth}"

    middle_deg, half_width_deg = SIDES_DEG[planning.end_side]
    has_side = distance_m > bands["none"][1] * (1 + SLACK_SHARE)
    if has_side and abs(math.remainder(bearing_deg - middle_deg, 360)) > half_width_deg + SLACK_DEG:
        yield f"trajectory: the plan's end side is '{planning.end_side}', but {truth}"
