"""The models' own code and weights, which are not ours to ship."""

import contextlib
import importlib
import io
import pickle
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file

from wildnav_format.errors import UsageError

CHECKPOINT_SUFFIXES = (".safetensors", ".pt", ".pth")
IN_THE_IMAGE = {"pi3": " In a container, build the image with PI3 set, as docs/infrastructure.md says."}
"""How a package gets into the factory's image, where nobody can clone it."""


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
