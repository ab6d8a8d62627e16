"""A policy's two halves as modules that take and give plain tensors, which is what can be traced."""

import torch
from torch import Tensor, nn

from wildnav_model.data.batch import Observations
from wildnav_model.policies.base import FrameEncoder

OUTPUTS = ("waypoints", "meta_action", "arrived")


class Encoding(nn.Module):
    """From a fitted picture to (tokens, width). Fitting stays outside, since ONNX cannot round as OpenCV."""

    def __init__(self, encoder: FrameEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, picture: Tensor) -> dict[str, Tensor]:
        # Through float16, as FrameEncoder.encode gives them.
        return {"features": self.encoder(picture.permute(2, 0, 1)[None].float())[0].half().float()}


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
