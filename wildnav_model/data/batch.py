"""The inputs and training targets of a policy."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor


class Objects(NamedTuple):
    """The nearest detected objects in each episode's last frame."""

    positions: Tensor
    """(episodes, objects, 2) float32, in metres. Padding lies far away."""
    is_person: Tensor
    """(episodes, objects) bool."""
    is_labelled: Tensor
    """(episodes,) bool: whether a detector ran."""

    def to(self, device: torch.device) -> "Objects":
        return Objects(*(part.to(device) for part in self))


@dataclass(frozen=True, kw_only=True)
class Observations:
    """The inputs that a robot has. A plan may depend on nothing else."""

    history: Tensor
    """(episodes, 5, 2) float32, in metres."""
    goal: Tensor
    """(episodes, 2)."""
    platforms: list[str]
    features: Tensor | None = None
    """(episodes, 5, tokens, width) float16: the five images through the frozen encoder, the oldest first."""

    def to(self, device: torch.device) -> Self:
        movable = [name for name, value in vars(self).items() if isinstance(value, Tensor | Objects)]
        return replace(self, **{name: getattr(self, name).to(device) for name in movable})


@dataclass(frozen=True, kw_only=True)
class Batch(Observations):
    """Observations with their training targets."""

    episode_ids: list[str]
    future: Tensor
    """(episodes, 5, 2)."""
    meta_action: Tensor
    """(episodes,) int64, into Task.meta_actions."""
    arrived: Tensor
    """(episodes,) bool."""
    rationales: list[str | None]
    onward: Tensor | None = None
    """(episodes, 5, 2): the five seconds after the waypoints, and NaN where the route has ended."""
    has_own_goal: Tensor | None = None
    """(episodes,) of 1, or 0 where the goal was redrawn, so that `arrived` does not apply."""
    objects: Objects | None = None
    """Only for a policy that `uses_objects`."""
    future_features: Tensor | None = None
    """As `features`, of the next five images. Only for a policy that `needs_future_frames`."""
    images: Tensor | None = None
    """(episodes, 5 or 10, 3, height, width) uint8, until they have been encoded."""
