"""An MLP over history and goal that corrects constant velocity: the baseline that images must beat."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from wildnav_format.vocabulary import FUTURE_STEPS
from wildnav_model.data.batch import Batch, Observations
from wildnav_model.policies.base import MOTION_FEATURES, Network, OnwardLoss, Plans, motion_features, step_m
from wildnav_model.policies.baselines import constant_velocity
from wildnav_model.policies.settings import BlindSettings
from wildnav_model.task import Task

WEIGHTS = {"trajectory": 1.0, "onward": 0.5, "meta_action": 0.02, "arrival": 0.02}


class Blind(Network):
    def __init__(self, settings: BlindSettings, task: Task) -> None:
        super().__init__()
        self._goal_kind, width = task.goal, settings.width
        self.body = nn.Sequential(
            *(nn.Linear(MOTION_FEATURES, width), nn.GELU(), nn.Dropout(settings.dropout)),
            *(nn.Linear(width, width), nn.GELU(), nn.Dropout(settings.dropout)),
        )
        self.correction = nn.Linear(width, 2 * FUTURE_STEPS)
        self.meta_action = nn.Linear(width, len(task.meta_actions))
        self.arrival = nn.Linear(width, 1)
        self.onward = OnwardLoss(width)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        waypoints_steps, state = self._outputs(batch)
        arrival = self.arrival(state)[:, 0].float()
        losses = {
            "trajectory": (waypoints_steps - batch.future / step_m(batch)).norm(dim=-1).mean(),
            "onward": self.onward(state, waypoints_steps, batch),
            "meta_action": cross_entropy(self.meta_action(state).float(), batch.meta_action),
            "arrival": binary_cross_entropy_with_logits(arrival, batch.arrived.float(), batch.has_own_goal),
        }
        return {"loss": torch.stack([WEIGHTS[name] * loss for name, loss in losses.items()]).sum()} | losses

    def plan(self, observations: Observations) -> Plans:
        waypoints_steps, state = self._outputs(observations)
        return Plans(
            waypoints_steps * step_m(observations), self.meta_action(state).argmax(dim=1), self.arrival(state)[:, 0] > 0
        )

    def _outputs(self, observations: Observations) -> tuple[Tensor, Tensor]:
        state = self.body(motion_features(observations, self._goal_kind).to(self.correction.weight))
        steady = constant_velocity(observations.history, observations.goal, self._goal_kind) / step_m(observations)
        return steady + self.correction(state).float().unflatten(1, (FUTURE_STEPS, 2)).cumsum(dim=1), state
