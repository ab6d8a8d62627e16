"""Checkpoints of the real Pi3X and LoGeR classes at full size, with random weights."""

import os

import torch
from safetensors.torch import save_file

from wildnav_data.reconstruct.pose_models import import_model, loger_config
from wildnav_data.reconstruct.settings import LearnedSettings

CHECKOUTS = {"pi3x": os.environ.get("WILDNAV_PI3"), "loger": os.environ.get("WILDNAV_LOGER")}


def random_checkpoints(folder):
    """Laid out as released: Pi3X's with its conditioning branches, and LoGeR's as a trainer saves it."""
    files = {"pi3x": folder / "model.safetensors", "loger": folder / "latest.pt"}
    settings = LearnedSettings(**{name: {"checkout": CHECKOUTS[name], "weights": str(files[name])} for name in files})
    torch.manual_seed(0)
    save_file(import_model("pi3.models.pi3x", CHECKOUTS["pi3x"], "").Pi3X().half().state_dict(), files["pi3x"])
    if CHECKOUTS["loger"]:
        loger = import_model("loger.models.pi3", CHECKOUTS["loger"], "").Pi3(**loger_config(settings.loger)[0])
        state = {f"module.{name}": value for name, value in loger.half().state_dict().items()}
        torch.save({"model_state_dict": state, "epoch": 1}, files["loger"])
    return settings
