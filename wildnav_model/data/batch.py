"""What a policy is given."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor


class Objects(NamedTuple):
    """The nearest in each episode's last picture."""

    places: Tensor
    """(episodes, objects, 2) float32, in metres. Unused ones lie far away."""
    are_people: Tensor
    """(episodes, objects) bool."""
    were_sought: Tensor
    """(episodes,) bool: whether a detector ran."""

    def to(self, device: torch.device) -> "Objects":
        return Objects(*(part.to(device) for part in self))


@dataclass(frozen=True, kw_only=True)
class Observations:
    """All that a robot knows, and so all that a plan may depend on."""

    history: Tensor
    """(episodes, 5, 2) float32, in metres."""
    goal: Tensor
    """(episodes, 2)."""
    platforms: list[str]
    features: Tensor | None = None
    """(episodes, 5, tokens, width) float16: the five pictures through the frozen encoder, the oldest first."""

    def to(self, device: torch.device) -> Self:
        movable = [name for name, value in vars(self).items() if isinstance(value, Tensor | Objects)]
        return replace(self, **{name: getattr(self, name).to(device) for name in movable})


@dataclass(frozen=True, kw_only=True)
class Batch(Observations):
    """The same with what the walker then did."""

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
    """Only for a policy that `heeds_objects`."""
    future_features: Tensor | None = None
    """As `features`, of the next five pictures. Only for a policy that `foresees`."""
    pictures: Tensor | None = None
    """(episodes, 5 or 10, 3, height, width) uint8, until they have been encoded."""
