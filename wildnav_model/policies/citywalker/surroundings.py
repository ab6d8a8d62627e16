"""Two lessons from a dataset's grounded objects. Waypoints alone say too little about what a walker steered round."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from wildnav_model.data.batch import Batch, Objects

AHEAD_M, LEFT_M = torch.arange(2.0, 10.0), torch.arange(-2.75, 3.0, 0.5)
"""The cells of the map. Nearer ground is below most pictures."""
SPREADS_M = (0.9, 0.4)
"""Of an object on the map, ahead and sideways. One camera judges distance worse than direction."""
EMPTY_LOGIT = -3.5
CLEAR_S, CLEAR_M = 4, 1.0
THING_MARGIN_M, PERSON_MARGIN_M = 0.3, 0.1
FOLLOWED_M = 0.5
"""Someone who seems to be met closer than this was walking the same way."""


class OccupancyLoss(nn.Module):
    """From a picture's token, a map of where people and things stand."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head = nn.Sequential(nn.GELU(), nn.Linear(width, 2 * len(AHEAD_M) * len(LEFT_M)))
        nn.init.constant_(self.head[-1].bias, EMPTY_LOGIT)

    def forward(self, token: Tensor, objects: Objects) -> Tensor:
        ahead, left = (
            (-0.5 * ((cells_m.to(token.device) - place_m[..., None]) / spread_m) ** 2).clamp(min=-20).exp()
            for cells_m, place_m, spread_m in zip((AHEAD_M, LEFT_M), objects.places.unbind(-1), SPREADS_M, strict=True)
        )
        each = (ahead[..., None] * left[..., None, :]).flatten(2)
        kinds = objects.are_people[..., None]
        true = torch.cat([(each * ~kinds).amax(dim=1), (each * kinds).amax(dim=1)], dim=1)
        return binary_cross_entropy_with_logits(self.head(token).float(), true, objects.were_sought[:, None].float())


def clearance_loss(waypoints_m: Tensor, batch: Batch) -> Tensor:
    """How much closer to each object a plan comes than the walker did, with a margin.

    Errors towards an object so cost more than errors away from it, and a plan halfway between passing left and passing
    right costs most. It moves plans only sideways, or they would learn to hang back.
    """
    assert batch.objects is not None
    # Which way a person walks is not labelled, so each is taken to come head-on, as fast as the walker goes.
    velocity = (batch.future[:, -1] - batch.future[:, 0]) / (batch.future.shape[1] - 1)
    sideways = torch.stack([waypoints_m[..., 0].detach(), waypoints_m[..., 1]], dim=-1)
    planned_m, true_m = (_nearest_m(path, batch.objects, velocity) for path in (sideways, batch.future))
    margin_m = torch.where(batch.objects.are_people, PERSON_MARGIN_M * (true_m > FOLLOWED_M), THING_MARGIN_M)
    return ((true_m + margin_m).clamp(max=CLEAR_M) - planned_m).relu().sum(dim=1).mean()


def _nearest_m(waypoints_m: Tensor, objects: Objects, velocity: Tensor) -> Tensor:
    """(episodes, objects)."""
    path = pad(waypoints_m[:, :CLEAR_S], (0, 0, 1, 0))
    closing = velocity[:, None] * torch.arange(CLEAR_S + 1, device=path.device)[:, None]
    apart = path[:, :, None] + closing[:, :, None] * objects.are_people[:, None, :, None] - objects.places[:, None]
    start, step = apart[:, :-1], apart.diff(dim=1)
    share = (-(start * step).sum(-1) / (step.square().sum(-1) + 1e-4)).clamp(0, 1).detach()
    return ((start + share[..., None] * step).square().sum(-1) + 1e-4).sqrt().amin(dim=1)
