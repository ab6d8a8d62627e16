"""Qwen3.5, the paper's backbone."""

from pathlib import Path

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from wildnav_model.policies.base import FrameEncoder
from wildnav_model.policies.wildnav.families.base import Family, Normalise


class Qwen(Family):
    opening = "<|im_start|>user\n"
    # The empty block turns Qwen's own thinking off: the rationale is the reply itself.
    closing = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
    end_token = "<|im_end|>"
    picture_token = "<|image_pad|>"

    def __init__(self, config: PreTrainedConfig, size: tuple[int, int]) -> None:
        super().__init__(config, size)
        self.token_px = config.vision_config.patch_size * config.vision_config.spatial_merge_size

    def picture(self) -> str:
        rows, columns = self.grid
        return f"<|vision_start|>{self.picture_token * rows * columns}<|vision_end|>"

    def encoder(self, model: PreTrainedModel, folder: Path, layers: int | None) -> FrameEncoder:
        return QwenEncoder(self, model, folder, layers)

    def decoder(self, model: PreTrainedModel) -> PreTrainedModel:
        return model.model.language_model

    def positions(self, is_picture: Tensor) -> Tensor:
        """(3, tokens): time, row and column. A picture uses up only as many positions as its longer side."""
        rows, columns = self.grid
        within = torch.cartesian_prod(torch.arange(1), torch.arange(rows), torch.arange(columns)).T
        parts, start = [], 0
        for picture, count in zip(*is_picture.unique_consecutive(return_counts=True), strict=True):
            parts.append(start + (within if picture else torch.arange(count).expand(3, -1)))
            start = int(parts[-1].max()) + 1
        return torch.cat(parts, dim=1)


class QwenEncoder(FrameEncoder):
    def __init__(self, family: Qwen, model: PreTrainedModel, folder: Path, layers: int | None) -> None:
        super().__init__()
        self.size, self.grid = family.size, family.grid
        self.normalise = Normalise(folder)
        self.tower = model.model.visual
        self.tower.blocks = self.tower.blocks[:layers]
        self.variant = f"{len(self.tower.blocks)} layers"

    def forward(self, pictures: Tensor) -> Tensor:
        config, (rows, columns) = self.tower.config, self.grid
        merge, patch = config.spatial_merge_size, config.patch_size
        cut = self.normalise(pictures).reshape(-1, 3, 1, rows, merge, patch, columns, merge, patch)
        # The tower takes video, so a picture is repeated in time; the patches of one token lie together.
        cut = cut.expand(-1, -1, config.temporal_patch_size, *cut.shape[3:]).permute(0, 3, 6, 4, 7, 1, 2, 5, 8)
        grids = torch.tensor([[1, rows * merge, columns * merge]] * len(pictures), device=pictures.device)
        tokens = self.tower(cut.flatten(5).flatten(0, 4), grid_thw=grids).pooler_output
        return tokens.unflatten(0, (len(pictures), rows * columns))
