"""SmolVLM, which is small enough for a laptop."""

from pathlib import Path

from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from wildnav_model.policies.base import FrameEncoder
from wildnav_model.policies.wildnav.families.base import Family, Normalise


class SmolVlm(Family):
    opening = "<|im_start|>User:"
    closing = "<end_of_utterance>\nAssistant:"
    end_token = "<end_of_utterance>"
    picture_token = "<image>"

    def __init__(self, config: PreTrainedConfig, size: tuple[int, int]) -> None:
        super().__init__(config, size)
        self.token_px = config.vision_config.patch_size * config.scale_factor

    def picture(self) -> str:
        rows, columns = self.grid
        return f"<fake_token_around_image><global-img>{self.picture_token * rows * columns}<fake_token_around_image>"

    def encoder(self, model: PreTrainedModel, folder: Path, layers: int | None) -> FrameEncoder:
        return SmolVlmEncoder(self, model, folder, layers)

    def decoder(self, model: PreTrainedModel) -> PreTrainedModel:
        return model.model.text_model


class SmolVlmEncoder(FrameEncoder):
    def __init__(self, family: SmolVlm, model: PreTrainedModel, folder: Path, layers: int | None) -> None:
        super().__init__()
        self.size, self.grid, self.merge = family.size, family.grid, family.config.scale_factor
        self.normalise = Normalise(folder)
        self.tower = model.model.vision_model
        self.tower.encoder.layers = self.tower.encoder.layers[:layers]
        self.variant = f"{len(self.tower.encoder.layers)} layers"
        self.projection = model.model.connector.modality_projection

    def forward(self, pictures: Tensor) -> Tensor:
        patches = self.tower(self.normalise(pictures)).last_hidden_state
        rows, columns = self.grid
        # The connector's own pixel shuffle assumes a square, which would spend half the work on padding.
        blocks = patches.unflatten(1, (rows, self.merge, columns, self.merge)).transpose(2, 3)
        return self.projection(blocks.flatten(3).flatten(1, 2))
