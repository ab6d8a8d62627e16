"""WILD-Nav's pretrained vision-language models: what differs between Qwen3.5 and SmolVLM, and loading them."""

import json
import shutil
from abc import ABC, abstractmethod
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForImageTextToText, PreTrainedConfig, PreTrainedModel

from wildnav_format.errors import UsageError
from wildnav_model.copies import check_copied, model_files
from wildnav_model.data.images import FrameEncoder
from wildnav_model.policies.settings import WildNavSettings


class VlmFamily(ABC):
    """One model family's chat template, token layout and submodules, for images of one size."""

    opening: str
    """The chat template up to the user's words."""
    closing: str
    """From the user's last word to the assistant's first."""
    end_token: str
    """Ends the assistant's reply."""
    image_token: str
    token_px: int
    """The side of the square that becomes one token."""

    def __init__(self, config: PreTrainedConfig, size: tuple[int, int]) -> None:
        self.config, self.size = config, size

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of an image's tokens."""
        return self.size[1] // self.token_px, self.size[0] // self.token_px

    @abstractmethod
    def image_placeholder(self) -> str:
        """The placeholder text of one image in a prompt."""

    @abstractmethod
    def encoder(self, model: PreTrainedModel, folder: Path, layers: int | None) -> FrameEncoder:
        """The vision tower, or its first layers, with what brings its result to the language model's width."""

    @abstractmethod
    def decoder(self, model: PreTrainedModel) -> PreTrainedModel:
        """The language model without its output layer."""

    def positions(self, is_image: Tensor) -> Tensor:
        """The rotary positions of a sequence, as (..., tokens). Text after it counts on from the largest."""
        return torch.arange(len(is_image))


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

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class Qwen(VlmFamily):
    opening = "<|im_start|>user\n"
    # The empty block turns Qwen's own thinking off: the rationale is the reply itself.
    closing = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
    end_token = "<|im_end|>"
    image_token = "<|image_pad|>"

    def __init__(self, config: PreTrainedConfig, size: tuple[int, int]) -> None:
        super().__init__(config, size)
        self.token_px = config.vision_config.patch_size * config.vision_config.spatial_merge_size

    def image_placeholder(self) -> str:
        rows, columns = self.grid
        return f"<|vision_start|>{self.image_token * rows * columns}<|vision_end|>"

    def encoder(self, model: PreTrainedModel, folder: Path, layers: int | None) -> FrameEncoder:
        return QwenEncoder(self, model, folder, layers)

    def decoder(self, model: PreTrainedModel) -> PreTrainedModel:
        return model.model.language_model

    def positions(self, is_image: Tensor) -> Tensor:
        """Time, row and column, as (3, tokens). An image uses up only as many positions as its longer side."""
        rows, columns = self.grid
        within = torch.cartesian_prod(torch.arange(1), torch.arange(rows), torch.arange(columns)).T
        parts, start = [], 0
        for image, count in zip(*is_image.unique_consecutive(return_counts=True), strict=True):
            parts.append(start + (within if image else torch.arange(count).expand(3, -1)))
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

    def forward(self, images: Tensor) -> Tensor:
        config, (rows, columns) = self.tower.config, self.grid
        merge, patch = config.spatial_merge_size, config.patch_size
        cut = self.normalise(images).reshape(-1, 3, 1, rows, merge, patch, columns, merge, patch)
        # The tower takes video, so an image is repeated in time; the patches of one token lie together.
        cut = cut.expand(-1, -1, config.temporal_patch_size, *cut.shape[3:]).permute(0, 3, 6, 4, 7, 1, 2, 5, 8)
        grids = torch.tensor([[1, rows * merge, columns * merge]] * len(images), device=images.device)
        tokens = self.tower(cut.flatten(5).flatten(0, 4), grid_thw=grids).pooler_output
        return tokens.unflatten(0, (len(images), rows * columns))


class SmolVlm(VlmFamily):
    opening = "<|im_start|>User:"
    closing = "<end_of_utterance>\nAssistant:"
    end_token = "<end_of_utterance>"
    image_token = "<image>"

    def __init__(self, config: PreTrainedConfig, size: tuple[int, int]) -> None:
        super().__init__(config, size)
        self.token_px = config.vision_config.patch_size * config.scale_factor

    def image_placeholder(self) -> str:
        rows, columns = self.grid
        return f"<fake_token_around_image><global-img>{self.image_token * rows * columns}<fake_token_around_image>"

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

    def forward(self, images: Tensor) -> Tensor:
        patches = self.tower(self.normalise(images)).last_hidden_state
        rows, columns = self.grid
        # The connector's own pixel shuffle assumes a square, which would spend half the work on padding.
        blocks = patches.unflatten(1, (rows, self.merge, columns, self.merge)).transpose(2, 3)
        return self.projection(blocks.flatten(3).flatten(1, 2))


FAMILIES: dict[str, type[VlmFamily]] = {"qwen3_5": Qwen, "idefics3": SmolVlm}
FILES = ["*.json", "*.jinja", "*.safetensors", "merges.txt", "LICENSE"]


def store_vlm(settings: WildNavSettings, folder: Path) -> None:
    """Copies the model's files into `folder` as they are: that keeps their dtype and takes no memory."""
    source = _find(settings.backbone, ["config.json"])
    check_copied(source, source.glob("config.json"))
    _family(settings, source)  # Before gigabytes are fetched.
    source = _find(settings.backbone, FILES)
    for needed in ("*.safetensors", *settings.backbone_files):
        if not any(source.glob(needed)):
            raise UsageError(
                f"The backbone {settings.backbone} has no {needed}. Save its model and processor with save_pretrained."
            )
    check_copied(source, model_files(source))
    folder.mkdir(parents=True, exist_ok=True)
    for pattern in FILES:
        for file in source.glob(pattern):
            shutil.copyfile(file, folder / file.name)


def load_vlm(settings: WildNavSettings, folder: Path) -> tuple[VlmFamily, PreTrainedModel]:
    """Loads the model in its files' dtype. The weights are then only mapped, so dropped parts cost no memory."""
    family = _family(settings, folder)
    model, report = AutoModelForImageTextToText.from_pretrained(
        folder, dtype="auto", attn_implementation="sdpa", output_loading_info=True
    )
    if missing := report["missing_keys"]:
        raise UsageError(f"The backbone {settings.backbone} lacks weights such as {min(missing)}. Fetch it again.")
    return family, model


def _find(backbone: str, files: list[str]) -> Path:
    if (folder := Path(backbone).expanduser()).is_dir():
        return folder
    try:
        return Path(snapshot_download(backbone, allow_patterns=files, ignore_patterns=["*/*"]))
    except (OSError, HFValidationError) as error:
        raise UsageError(
            f"The backbone {backbone} is not a folder, and the Hugging Face hub does not give it "
            f"({str(error).splitlines()[0]}). Set policy.backbone to a hub id, or to a folder that holds the model."
        ) from error


def _family(settings: WildNavSettings, folder: Path) -> VlmFamily:
    kind = PreTrainedConfig.get_config_dict(folder)[0].get("model_type") if (folder / "config.json").exists() else None
    if kind not in FAMILIES:
        found = f"is of type {kind}" if kind else "has no config.json that names its type"
        raise UsageError(
            f"The backbone {settings.backbone} {found}. WILD-Nav runs on Qwen3.5 (qwen3_5) and SmolVLM (idefics3)."
        )
    family = FAMILIES[kind](AutoConfig.from_pretrained(folder), settings.picture_size)
    if any(side % family.token_px for side in settings.picture_size):
        raise UsageError(f"Both sides of policy.picture_size must be multiples of {family.token_px} for this backbone.")
    layers = family.config.text_config.num_hidden_layers
    for name, wanted, available in (
        ("vision_layers", settings.vision_layers, family.config.vision_config.num_hidden_layers),
        ("layers", settings.layers, layers),
        ("lora_layers", settings.lora_layers, settings.layers or layers),
    ):
        if wanted and wanted > available:
            raise UsageError(f"policy.{name} is {wanted}, but there are only {available} such layers.")
    return family
