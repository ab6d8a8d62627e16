"""An extra lesson for small networks: the five seconds after the waypoints, in which they see a turn coming."""

from torch import Tensor, nn

from wildnav_format.vocabulary import FUTURE_STEPS
from wildnav_model.data.batch import Batch
from wildnav_model.policies.steps import step_m


class OnwardLoss(nn.Module):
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
