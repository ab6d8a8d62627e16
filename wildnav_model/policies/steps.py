"""How networks see positions: in steps, so that one policy serves walkers, robots and cars."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.data.batch import Observations
from wildnav_model.policies.formulas import arc_to_goal, constant_velocity
from wildnav_model.task import GoalKind

MIN_STEP_M = {"walk": 1.0, "robot": 0.7, "drive": 5.0}
"""Or someone who stands would have the jitter of their poses magnified, and their first steps with it."""
MOTION_NUMBERS = 2 * (HISTORY_STEPS - 1 + FUTURE_STEPS) + 4
FINE_STEP = 0.1
"""Of a step. Swerves and changes of pace are about this large."""


def step_m(seen: Observations) -> Tensor:
    """(episodes, 1, 1): the history's mean step. Unlike a clip's mean step, a robot knows it."""
    least = seen.history.new_tensor([MIN_STEP_M[platform] for platform in seen.platforms])
    return seen.history.diff(dim=1).norm(dim=-1).mean(dim=1).maximum(least)[:, None, None]


def motion_numbers(seen: Observations, kind: GoalKind) -> Tensor:
    """(episodes, MOTION_NUMBERS), each near unit size: how far the walk is from a steady one, and where the goal is."""
    step = step_m(seen)
    unsteadiness = seen.history.diff(dim=1) / step - seen.history.new_tensor([1, 0])
    bend = (arc_to_goal(seen.history, seen.goal, kind) - constant_velocity(seen.history, seen.goal, kind)) / step
    fine = (torch.cat([unsteadiness, bend], dim=1).flatten(1) / FINE_STEP).asinh()
    steps_to_goal = seen.goal.norm(dim=-1, keepdim=True) / step[:, 0]
    return torch.cat([fine, normalize(seen.goal, dim=-1), steps_to_goal.log1p(), step[:, 0].log()], dim=1)
