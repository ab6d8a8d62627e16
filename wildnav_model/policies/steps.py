"""The unit in which networks see positions, so that one policy serves walkers, robots and cars."""

from torch import Tensor

from wildnav_model.data.batch import Observations

LEAST_STEP_M = {"walk": 1.0, "robot": 0.7, "drive": 5.0}
"""Or someone who stands would have the jitter of their poses magnified, and their first steps with it."""


def step_m(seen: Observations) -> Tensor:
    """(episodes, 1, 1): the history's mean step. Unlike a clip's mean step, a robot knows it."""
    least = seen.history.new_tensor([LEAST_STEP_M[platform] for platform in seen.platforms])
    return seen.history.diff(dim=1).norm(dim=-1).mean(dim=1).maximum(least)[:, None, None]
