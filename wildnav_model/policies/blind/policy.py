"""A multi-layer perceptron that corrects constant velocity."""

from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from wildnav_model.data.batch import Batch, Observations
from wildnav_model.policies.base import Plans, Policy
from wildnav_model.policies.blind.settings import BlindSettings
from wildnav_model.policies.formulas import constant_velocity
from wildnav_model.policies.steps import MOTION_NUMBERS, motion_numbers, step_m
from wildnav_model.task import FUTURE_STEPS, Task

LABEL_WEIGHT = 0.02


class Blind(Policy):
    def __init__(self, settings: BlindSettings, task: Task) -> None:
        super().__init__()
        self._goal_kind, width = task.goal, settings.width
        self.body = nn.Sequential(
            *(nn.Linear(MOTION_NUMBERS, width), nn.GELU(), nn.Dropout(settings.dropout)),
            *(nn.Linear(width, width), nn.GELU(), nn.Dropout(settings.dropout)),
        )
        self.correction = nn.Linear(width, 2 * FUTURE_STEPS)
        self.meta_action = nn.Linear(width, len(task.meta_actions))
        self.arrival = nn.Linear(width, 1)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        waypoints, meta_action, arrival = self._outputs(batch)
        losses = {
            "trajectory": ((waypoints - batch.future) / step_m(batch)).norm(dim=-1).mean(),
            "meta_action": cross_entropy(meta_action, batch.meta_action),
            "arrival": binary_cross_entropy_with_logits(arrival, batch.arrived.float(), batch.has_own_goal),
        }
        return {"loss": losses["trajectory"] + LABEL_WEIGHT * (losses["meta_action"] + losses["arrival"])} | losses

    def plan(self, seen: Observations) -> Plans:
        waypoints, meta_action, arrival = self._outputs(seen)
        return Plans(waypoints, meta_action.argmax(dim=1), arrival > 0)

    def _outputs(self, seen: Observations) -> tuple[Tensor, Tensor, Tensor]:
        state = self.body(motion_numbers(seen, self._goal_kind))
        steps = self.correction(state).unflatten(1, (FUTURE_STEPS, 2))
        waypoints = constant_velocity(seen.history, seen.goal, self._goal_kind) + step_m(seen) * steps.cumsum(dim=1)
        return waypoints, self.meta_action(state), self.arrival(state)[:, 0]
