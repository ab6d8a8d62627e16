"""Closed-form baselines that use no image. Every evaluation shows them, and small policies learn a residual on one."""

from collections.abc import Callable

import torch
from torch import Tensor

from wildnav_format.vocabulary import FUTURE_STEPS
from wildnav_model.task import GoalKind

Baseline = Callable[[Tensor, Tensor, GoalKind], Tensor]
"""From history (episodes, 5, 2) and goal (episodes, 2) to waypoints (episodes, 5, 2)."""


def constant_velocity(history: Tensor, goal: Tensor, kind: GoalKind) -> Tensor:
    return _seconds(history) * _velocity(history)[:, None]


def straight_to_goal(history: Tensor, goal: Tensor, kind: GoalKind) -> Tensor:
    """Heads for the goal at the present speed, and stops there. The paper's goal is reached in five seconds."""
    return _share_of_way(history, goal, kind) * goal[:, None]


def arc_to_goal(history: Tensor, goal: Tensor, kind: GoalKind) -> Tensor:
    """The parabola that leaves at the present velocity and ends at the goal when the straight line does."""
    share = _share_of_way(history, goal, kind)
    return (1 - share) * constant_velocity(history, goal, kind) + share**2 * goal[:, None]


BASELINES: dict[str, Baseline] = {
    "constant-velocity": constant_velocity,
    "straight-to-goal": straight_to_goal,
    "arc-to-goal": arc_to_goal,
}


def _seconds(like: Tensor) -> Tensor:
    return torch.arange(1, FUTURE_STEPS + 1, dtype=like.dtype, device=like.device)[None, :, None]


def _velocity(history: Tensor) -> Tensor:
    return history[:, -1] - history[:, -2]


def _share_of_way(history: Tensor, goal: Tensor, kind: GoalKind) -> Tensor:
    if kind == "paper":
        return _seconds(history) / FUTURE_STEPS
    share_per_second = _velocity(history).norm(dim=-1) / goal.norm(dim=-1).clamp(min=1e-6)
    return (_seconds(history) * share_per_second[:, None, None]).clamp(max=1)
