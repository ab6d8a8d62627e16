"""What the training loop and the evaluation need of a policy."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.data.batch import Batch, Observations

PICTURES_AT_ONCE = 16


@dataclass(frozen=True, slots=True)
class Plans:
    waypoints: Tensor
    """(episodes, 5, 2) float32, always in metres."""
    meta_action: Tensor | None = None
    """(episodes,), into Task.meta_actions."""
    arrived: Tensor | None = None
    """(episodes,) bool."""
    rationales: list[str] | None = None


class FrameEncoder(nn.Module):
    """Frozen, and apart from the policy. It sees one picture at a time, so its results can be cached."""

    size: tuple[int, int]
    """The width and height to which pictures are fitted."""
    variant: str = ""
    """Whatever changes its results besides its class, weights and size."""

    @abstractmethod
    def forward(self, pictures: Tensor) -> Tensor:
        """(pictures, 3, height, width) uint8 RGB to (pictures, tokens, width)."""

    @torch.no_grad()
    def encode(self, pictures: Tensor) -> Tensor:
        """In float16, as the cache keeps them, so that a policy sees the same with a cache and without."""
        device = next(self.parameters()).device
        return torch.cat([self(some.to(device)).half() for some in pictures.split(PICTURES_AT_ONCE)])


class Network(nn.Module):
    """A run saves the parameters that require gradients; the rest comes from its backbone."""

    latest_pictures: int = HISTORY_STEPS
    """How many it looks at. Training may give it no more."""
    foresees: bool = False
    """Whether training needs the features of the future pictures."""
    explains: bool = False
    """Whether it learns from rationales."""
    needs_rationales: bool = False
    """Whether an episode without one teaches it nothing."""
    heeds_objects: bool = False
    """Whether it learns from where the objects are."""

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """The weighted total under "loss", and its parts.

        Each is a float32 mean over the episodes, so that splitting a batch among ranks changes no gradient.
        """

    @abstractmethod
    def plan(self, seen: Observations) -> Plans:
        """An episode's plan does not depend on the others in its batch."""

    def head_parameters(self) -> list[nn.Parameter]:
        """Those that take the recipe's `head_learning_rate`."""
        return []
