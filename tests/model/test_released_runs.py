"""Runs of format 1, as wildnav 0.2.0 wrote them, must keep giving the plans that they gave then.

released/blind is whole. The others' weights would take megabytes, so they keep only the names and shapes, and get
numbers that follow from each name. Never make these files again to pass a test: users have such runs.
"""

import json
import math
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.model.support import model, tiny_dinov2, tiny_qwen, tiny_smolvlm
from wildnav_model.data.batch import Observations
from wildnav_model.data.images import fit
from wildnav_model.run import Run

RELEASED = Path(__file__).with_name("released")
BACKBONES = {
    "blind": None,
    "citywalker": tiny_dinov2,
    "citywalker-small": tiny_dinov2,
    "wildnav-small": tiny_smolvlm,
    "wildnav-think": tiny_qwen,
}


def numbers(name, shape):
    """From RandomState, whose stream NumPy promises never to change."""
    drawn = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    return torch.tensor(drawn / math.sqrt(math.prod(shape[1:]))).float()


def restored(recipe, folder):
    run = Run(shutil.copytree(RELEASED / recipe, folder / recipe))
    if make_backbone := BACKBONES[recipe]:
        frozen = make_backbone(run.backbone) / "model.safetensors"
        trained = json.loads((run.folder / "shapes.json").read_bytes())
        for path, shapes in (frozen, {k: v.shape for k, v in load_file(frozen).items()}), (run.weights_path, trained):
            save_file({name: numbers(name, shape) for name, shape in shapes.items()}, path)
    return run


@torch.no_grad()
def plans_of(run):
    seconds = torch.arange(-4.0, 1)[None, :, None]
    history = seconds * torch.tensor([[1.25, 0.25], [6, -0.5]])[:, None] + seconds**2 / 32
    features = None
    if encoder := run.encoder():
        shown = np.random.RandomState(0).randint(256, size=(10, 3, 4, 3)).astype(np.uint8).repeat(32, 1).repeat(32, 2)
        images = torch.from_numpy(np.stack([fit(image, encoder.size) for image in shown]))
        features = encoder.encode(images.movedim(-1, 1)).unflatten(0, (2, 5))
    goal = torch.tensor([[8.0, 3], [90, -15]])
    return run.policy().plan(Observations(history=history, goal=goal, platforms=["walk", "drive"], features=features))


@pytest.mark.parametrize("recipe", BACKBONES)
def test_a_released_run_gives_the_same_plans(recipe, tmp_path):
    plans, then = plans_of(restored(recipe, tmp_path)), json.loads((RELEASED / recipe / "plans.json").read_bytes())
    assert plans.waypoints.numpy() == pytest.approx(np.array(then["waypoints"]), abs=2e-3, rel=1e-3)
    assert (None if plans.meta_action is None else plans.meta_action.tolist()) == then["meta_action"]
    assert plans.rationales == then["rationales"]


def test_a_released_run_is_scored_and_fine_tuned(walks, tmp_path):
    run = restored("blind", tmp_path).folder
    assert "Meta-action: " in model("eval", run, walks, "--out", tmp_path / "p.parquet")
    model("train", walks, "--init", run, "--steps", 1, "--out", tmp_path / "tuned")
    assert Run(tmp_path / "tuned").info().settings.policy == Run(run).info().settings.policy
