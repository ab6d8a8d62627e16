"""All that the policy needs to know about a kind of vision-language model."""

import json
from abc import ABC, abstractmethod
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from wildnav_model.policies.base import FrameEncoder


class Family(ABC):
    """A kind of model, for pictures of one size."""

    opening: str
    """The chat template up to the user's words."""
    closing: str
    """From the user's last word to the assistant's first."""
    end_token: str
    """Ends the assistant's reply."""
    picture_token: str
    token_px: int
    """The side of the square that becomes one token."""

    def __init__(self, config: PreTrainedConfig, size: tuple[int, int]) -> None:
        self.config, self.size = config, size

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of a picture's tokens."""
        return self.size[1] // self.token_px, self.size[0] // self.token_px

    @abstractmethod
    def picture(self) -> str:
        """What stands for one picture in a prompt."""

    @abstractmethod
    def encoder(self, model: PreTrainedModel, folder: Path, layers: int | None) -> FrameEncoder:
        """The vision tower, or its first layers, with what brings its result to the language model's width."""

    @abstractmethod
    def decoder(self, model: PreTrainedModel) -> PreTrainedModel:
        """The language model without its output layer."""

    def positions(self, is_picture: Tensor) -> Tensor:
        """(..., tokens): the rotary positions of a sequence. Text after it counts on from the largest."""
        return torch.arange(len(is_picture))


class Normalise(nn.Module):
    """From uint8 to what the checkpoint's own image processor gives."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        # Newer checkpoints nest these settings in the processor's file.
        own = folder / "preprocessor_config.json"
        settings = json.loads((own if own.exists() else folder / "processor_config.json").read_bytes())
        settings = settings.get("image_processor", settings)
        self.register_buffer("mean", 255 * torch.tensor(settings["image_mean"])[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(settings["image_std"])[:, None, None])

    def forward(self, pictures: Tensor) -> Tensor:
        return (pictures - self.mean) / self.std
