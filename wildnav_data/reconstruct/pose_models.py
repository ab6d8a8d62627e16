"""Pi3X, and LoGeR scaled by it, loaded from their own code and weights, which are not ours to ship."""

import contextlib
import importlib
import io
import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
import yaml
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file

from wildnav_data.perceive.devices import half_precision, usable_device
from wildnav_data.reconstruct.settings import LearnedSettings, LogerSettings
from wildnav_data.reconstruct.stitching import CONFIDENT, PATCH_PX, Model, Scaled, Window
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

CHECKPOINT_SUFFIXES = (".safetensors", ".pt", ".pth")
IN_THE_IMAGE = {"pi3": " In a container, build the image with PI3 set, as docs/cluster.md says."}
"""How a package gets into the factory's image, where nobody can clone it."""


@dataclass(frozen=True, slots=True)
class Network:
    """Both models take and give the same tensors."""

    module: torch.nn.Module
    device: torch.device
    options: dict[str, Any]

    def __call__(self, images: Sequence[np.ndarray]) -> Window:
        try:
            return self._run(images)
        except torch.OutOfMemoryError:
            pass  # until this block is left, the traceback holds on to the tensors
        torch.cuda.empty_cache()
        raise MemoryError

    @torch.no_grad()
    def _run(self, images: Sequence[np.ndarray]) -> Window:
        batch = torch.from_numpy(np.stack(images)).to(self.device).permute(0, 3, 1, 2).contiguous()[None] / 255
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


def import_model(module: str, checkout: str | None, remedy: str) -> ModuleType:
    if checkout:
        folder = Path(checkout).expanduser().resolve()
        if not (folder / f"{module.replace('.', '/')}.py").is_file():
            raise UsageError(f"{checkout} does not hold the module {module}. {remedy}")
        sys.path.insert(0, str(folder))
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints advice on building an optional kernel
            return importlib.import_module(module)
    except ImportError as error:
        remedy += IN_THE_IMAGE.get(module.partition(".")[0], "")
        raise UsageError(f"{module} cannot be imported ({error}). {remedy}") from None
    finally:
        if checkout:  # the checkout's other folders have names such as `datasets`
            sys.path.remove(str(folder))


def checkpoint_path(weights: str, name_on_hub: str) -> Path:
    """A Hub name stands for the weights first fetched, so reruns need no network."""
    if weights.endswith(CHECKPOINT_SUFFIXES):
        if not (path := Path(weights).expanduser()).is_file():
            raise UsageError(f"The checkpoint {weights} does not exist. Check its path.")
        return path
    try:
        with contextlib.suppress(LocalEntryNotFoundError):
            return Path(hf_hub_download(weights, name_on_hub, local_files_only=True))
        return Path(hf_hub_download(weights, name_on_hub))
    except Exception as error:  # The Hub client lets its HTTP library's errors through.
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(
            f"{name_on_hub} could not be downloaded from {weights} ({cause}). Check the name and the connection, "
            "or download it elsewhere and give the file's path as the `weights` setting."
        ) from None


def load_weights(network: torch.nn.Module, path: Path, unused: tuple[str, ...] = ()) -> None:
    """All of the network's weights must be there, and no others but those whose names begin as in `unused`."""
    state: Any
    try:
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UsageError(
            f"{path} holds more than tensors, and opening it could run code. If you trust it, save its state dict "
            "as a .safetensors file and give that."
        ) from None
    except (SafetensorError, RuntimeError, EOFError, OSError) as error:
        raise UsageError(f"{path} is not a whole checkpoint ({error}). Delete it and download it again.") from None
    state = {name.removeprefix("module."): value for name, value in state.get("model_state_dict", state).items()}
    wanted = network.state_dict()
    faults = {
        "missing": [name for name in wanted if name not in state],
        "of another shape": [name for name in wanted if name in state and state[name].shape != wanted[name].shape],
        "unknown": [name for name in state if name not in wanted and not name.startswith(unused)],
    }
    if found := [f"{len(names)} {fault}, such as {names[0]}" for fault, names in faults.items() if names]:
        raise UsageError(
            f"The weights in {path} do not fit {type(network).__name__} ({'; '.join(found)}). "
            "Give the checkpoint that was released with this code."
        )
    network.load_state_dict({name: state[name] for name in wanted})
