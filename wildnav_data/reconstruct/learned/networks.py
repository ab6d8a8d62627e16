"""Pi3X, and LoGeR scaled by it, as `Model`s."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from wildnav_data.devices import half_precision, usable_device
from wildnav_data.reconstruct.learned.scaled import Scaled
from wildnav_data.reconstruct.learned.settings import LearnedSettings, LogerSettings
from wildnav_data.reconstruct.learned.upstream import checkpoint_path, import_model, load_weights
from wildnav_data.reconstruct.learned.window import CONFIDENT, PATCH_PX, Model, Window
from wildnav_format.errors import UsageError

PI3X_REMEDY = "Clone https://github.com/yyfz/Pi3, and give its folder as reconstruct.learned.pi3x.checkout in --config."
LOGER_REMEDY = (
    "Install wildnav[loger], clone https://github.com/Junyi42/LoGeR, and give its folder as "
    "reconstruct.learned.loger.checkout in --config."
)
CONDITIONING = ("depth_encoder.", "depth_emb", "ray_embed.", "pose_inject_blk.")
"""Pi3X's branches for known depth, rays and poses, which we do not build."""
LOGER_STEPS = {"window_size": 32, "overlap_size": 3}
"""As in its demo. Without them it takes all the frames in one pass."""


@dataclass(frozen=True, slots=True)
class Network:
    """Both models take and give the same tensors."""

    module: torch.nn.Module
    device: torch.device
    options: dict[str, Any]

    def __call__(self, pictures: Sequence[np.ndarray]) -> Window:
        try:
            return self._run(pictures)
        except torch.OutOfMemoryError:
            pass  # until this block is left, the traceback holds on to the tensors
        torch.cuda.empty_cache()
        raise MemoryError

    @torch.no_grad()
    def _run(self, pictures: Sequence[np.ndarray]) -> Window:
        batch = torch.from_numpy(np.stack(pictures)).to(self.device).permute(0, 3, 1, 2).contiguous()[None] / 255
        with torch.autocast(self.device.type, half_precision(self.device), enabled=self.device.type == "cuda"):
            output = self.module(batch, **self.options)
        middles = slice(PATCH_PX // 2, None, PATCH_PX)
        points, logits = (output[name][0, :, middles, middles].flatten(1, 2) for name in ("local_points", "conf"))
        points = torch.where(logits.sigmoid() >= CONFIDENT, points, torch.nan).cpu().double().numpy()
        poses = output["camera_poses"][0].cpu().double().numpy()
        return Window(poses[:, :3, :3], poses[:, :3, 3], points)


def load_model(backend: str, settings: LearnedSettings, device_name: str) -> Model:
    """Whatever can be found wrong without the weights is found before they are downloaded."""
    device = usable_device(device_name, backend)
    pi3x_code = import_model("pi3.models.pi3x", settings.pi3x.checkout, PI3X_REMEDY)
    loger = _load_loger(settings.loger, device) if backend == "loger" else None
    weights = checkpoint_path(settings.pi3x.weights, "model.safetensors")
    module = pi3x_code.Pi3X(use_multimodal=False)
    load_weights(module, weights, unused=CONDITIONING)
    pi3x = Network(module.eval().to(device), device, {})
    return Scaled(loger, pi3x) if loger else pi3x


def loger_config(settings: LogerSettings) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of its constructor and of its `forward`, which the checkout keeps in one block."""
    path = Path(settings.checkout or "").expanduser() / "ckpts" / settings.variant / "original_config.yaml"
    if not settings.checkout or not path.is_file():
        raise UsageError(f"LoGeR needs a checkout that holds ckpts/{settings.variant}/{path.name}. {LOGER_REMEDY}")
    arguments = yaml.safe_load(path.read_bytes())["model"]
    return arguments, LOGER_STEPS | {"se3": arguments.pop("se3", False)}


def _load_loger(settings: LogerSettings, device: torch.device) -> Network:
    arguments, options = loger_config(settings)
    code = import_model("loger.models.pi3", settings.checkout, LOGER_REMEDY)
    weights = checkpoint_path(settings.weights, f"{settings.variant}/latest.pt")
    module = code.Pi3(**arguments)
    load_weights(module, weights)
    return Network(module.eval().to(device), device, options)
