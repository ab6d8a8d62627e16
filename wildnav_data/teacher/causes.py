"""The fixed set of reasons for which a plan can fail."""

from typing import Literal, get_args

Cause = Literal[
    "perception",
    "prediction",
    "collision_risk",
    "rule",
    "action",
    "planning",
    "trajectory_shape",
    "bad_label",
    "unknown",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)
