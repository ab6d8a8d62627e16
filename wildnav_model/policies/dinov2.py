"""CityWalker's image encoder: a frozen DINOv2."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, layer_norm
from transformers import AutoConfig, Dinov2Model

from wildnav_format.errors import UsageError
from wildnav_model.copies import check_copied, model_files
from wildnav_model.data.images import FrameEncoder
from wildnav_model.policies.settings import CityWalkerSettings

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def store_dinov2(settings: CityWalkerSettings, folder: Path) -> None:
    """Saves the layers that are used into `folder`."""
    backbone = str(Path(settings.backbone).expanduser()) if settings.backbone.startswith("~") else settings.backbone
    if any((source := Path(backbone)).glob("*.safetensors")):
        check_copied(source, model_files(source))
    try:
        config = AutoConfig.from_pretrained(backbone)
        if config.model_type != "dinov2":
            raise ValueError(f"it is of type {config.model_type}")
        if any(side % config.patch_size for side in settings.picture_size):
            raise UsageError(f"Both sides of policy.picture_size must be multiples of {config.patch_size}.")
        if (layers := settings.vision_layers or config.num_hidden_layers) > config.num_hidden_layers:
            raise UsageError(f"policy.vision_layers is {layers}, but there are only {config.num_hidden_layers}.")
        model, report = Dinov2Model.from_pretrained(backbone, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError(f"it lacks weights such as {min(report['missing_keys'])}")
    except (OSError, ValueError) as error:
        raise UsageError(
            f"The backbone {settings.backbone} cannot be loaded ({str(error).splitlines()[0]}). "
            "Set policy.backbone to the hub id of a DINOv2, or to a folder that holds one."
        ) from None
    model.encoder.layer, model.config.num_hidden_layers = model.encoder.layer[:layers], layers
    model.config.stage_names = model.config.stage_names[: layers + 1]
    model.config.set_output_features_output_indices(None, None)
    model.save_pretrained(folder)


class Dinov2(FrameEncoder):
    def __init__(self, settings: CityWalkerSettings, backbone: Path) -> None:
        super().__init__()
        self.size, self._grid, self.variant = settings.picture_size, settings.grid, str(settings.grid)
        self.model = Dinov2Model.from_pretrained(backbone, dtype=torch.float32).eval()
        if settings.grid:
            # Its own last norm has gains that were learnt for the last layer.
            self.model.layernorm = torch.nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=images.device)[..., None, None]
        tokens = self.model((images / 255 - mean) / std).last_hidden_state
        if self._grid is None:
            return tokens[:, :1]
        patches = layer_norm(tokens[:, 1:], tokens.shape[-1:]).transpose(1, 2)
        rows = self.size[1] // self.model.config.patch_size
        return adaptive_avg_pool2d(patches.unflatten(2, (rows, -1)), self._grid[::-1]).flatten(2).transpose(1, 2)
