"""A policy's two halves as modules that take and give plain tensors, which is what can be traced."""

import torch
from torch import Tensor, nn

from wildnav_model.data.batch import Observations
from wildnav_model.data.pictures import PADDING_GREY
from wildnav_model.policies.base import FrameEncoder

OUTPUTS = ("waypoints", "meta_action", "arrived")


class Encoding(nn.Module):
    """From (height, width, 3) uint8 RGB of any size to (tokens, width), so that nobody has to imitate `fit`."""

    def __init__(self, encoder: FrameEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, picture: Tensor) -> dict[str, Tensor]:
        fitted = fit_by_products(picture, self.encoder.size)
        # Through float16, as FrameEncoder.encode gives them.
        return {"features": self.encoder(fitted[None])[0].half().float(), "fitted": fitted.permute(1, 2, 0).byte()}


class Planning(nn.Module):
    """One episode, of one platform."""

    def __init__(self, network: nn.Module, platform: str) -> None:
        super().__init__()
        self.network, self.platform = network, platform

    def forward(self, history: Tensor, goal: Tensor, features: Tensor | None = None) -> dict[str, Tensor]:
        seen = Observations(
            history=torch.cat([history[:-1], torch.zeros_like(history[-1:])])[None],
            goal=goal[None],
            platforms=[self.platform],
            features=None if features is None else features[None],
        )
        plans = self.network.plan(seen)
        return {name: value[0] for name in OUTPUTS if (value := getattr(plans, name)) is not None}


def fit_by_products(picture: Tensor, size: tuple[int, int]) -> Tensor:
    """`fit` to within a grey level, channels first. ONNX cannot scale by area, so this multiplies by two matrices."""
    rows, columns = (torch.arange(side + 1, dtype=torch.float64) for side in picture.shape[:2])
    scale = torch.minimum(size[0] / columns[-1], size[1] / rows[-1])
    down, across = _shares(rows, scale, size[1]), _shares(columns, scale, size[0])
    # Across first, as OpenCV does, so that most halves are rounded the same way.
    scaled = (down @ (picture.permute(2, 0, 1).float() @ across.T)).round()
    return torch.where(down.sum(dim=1)[:, None] * across.sum(dim=1) > 0.5, scaled, PADDING_GREY)


def _shares(edges: Tensor, scale: Tensor, wanted: int) -> Tensor:
    """(wanted, given): how much of each new pixel each old one covers. The padding is covered by none."""
    covered = (edges[-1] * scale).round().clamp(min=1)
    places = edges / edges[-1] * covered + ((wanted - covered) / 2).floor()
    return (places - torch.arange(wanted)[:, None]).float().clamp(0, 1).diff(dim=1)
