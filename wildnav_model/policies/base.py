"""The interface of a policy's network, and the parts that several networks share.

Networks measure positions in steps (the distance covered in a second), so that one serves walkers, robots and cars.
"""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.data.batch import Batch, Observations
from wildnav_model.policies.baselines import arc_to_goal, constant_velocity
from wildnav_model.task import GoalKind

MIN_STEP_M = {"walk": 1.0, "robot": 0.7, "drive": 5.0}
"""Lower bounds of the unit. Without them, standing still would magnify pose jitter, and the first steps with it."""
MOTION_FEATURES = 2 * (HISTORY_STEPS - 1 + FUTURE_STEPS) + 4
FINE_STEP = 0.1
"""In steps: the typical size of swerves and changes of pace."""


@dataclass(frozen=True, slots=True)
class Plans:
    waypoints: Tensor
    """(episodes, 5, 2) float32, always in metres."""
    meta_action: Tensor | None = None
    """(episodes,), into Task.meta_actions."""
    arrived: Tensor | None = None
    """(episodes,) bool."""
    rationales: list[str] | None = None


class Network(nn.Module):
    """A trainable policy. A run saves its trainable parameters; the rest comes from its backbone."""

    latest_pictures: int = HISTORY_STEPS
    """How many of the past frames it uses. Training may load no more than these."""
    needs_future_frames: bool = False
    """Whether training needs the features of the future images."""
    uses_rationales: bool = False
    """Whether it learns from rationales."""
    needs_rationales: bool = False
    """Whether episodes without a rationale are left out of its losses."""
    uses_objects: bool = False
    """Whether its losses use the positions of detected objects."""

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Returns the losses: the weighted total under "loss", and its parts.

        Each is a float32 mean over the episodes, so that splitting a batch among ranks changes no gradient.
        """

    @abstractmethod
    def plan(self, observations: Observations) -> Plans:
        """Predicts waypoints. An episode's plan does not depend on the others in its batch."""

    def head_parameters(self) -> list[nn.Parameter]:
        """The parameters that take the recipe's `head_learning_rate`."""
        return []


def step_m(observations: Observations) -> Tensor:
    """The history's mean step, as (episodes, 1, 1). Unlike a clip's mean step, a robot knows it."""
    minimum = observations.history.new_tensor([MIN_STEP_M[platform] for platform in observations.platforms])
    return observations.history.diff(dim=1).norm(dim=-1).mean(dim=1).maximum(minimum)[:, None, None]


def motion_features(observations: Observations, kind: GoalKind) -> Tensor:
    """Encodes the deviation from a steady walk and the goal, as (episodes, MOTION_FEATURES) of about unit scale."""
    step = step_m(observations)
    unsteadiness = observations.history.diff(dim=1) / step - observations.history.new_tensor([1, 0])
    bend = (
        arc_to_goal(observations.history, observations.goal, kind)
        - constant_velocity(observations.history, observations.goal, kind)
    ) / step
    fine = (torch.cat([unsteadiness, bend], dim=1).flatten(1) / FINE_STEP).asinh()
    steps_to_goal = observations.goal.norm(dim=-1, keepdim=True) / step[:, 0]
    return torch.cat([fine, normalize(observations.goal, dim=-1), steps_to_goal.log1p(), step[:, 0].log()], dim=1)


class OnwardLoss(nn.Module):
    """An auxiliary loss for small networks: the five seconds after the waypoints, in which a turn shows early."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head = nn.Linear(width, 2 * FUTURE_STEPS)
        nn.init.zeros_(self.head.weight)

    def forward(self, state: Tensor, waypoints_steps: Tensor, batch: Batch) -> Tensor:
        assert batch.onward is not None
        changes = self.head(state).float().unflatten(1, (FUTURE_STEPS, 2))
        planned = waypoints_steps[:, -1:] + (changes + changes.new_tensor([1, 0])).cumsum(dim=1)
        true = batch.onward / step_m(batch)
        return ((planned - true.nan_to_num()).abs() * true.isfinite()).mean()
