"""Tiny runs whose plans depend on all that they are given."""

import io

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from benchmarks.harness.deployed import read_episodes
from tests.model.support import config, model

HISTORY = [[-4.0, 0.4], [-3, 0.2], [-2, 0.1], [-1, 0], [0, 0]]
GOAL = [8.0, 3]


def trained(folder, dataset, recipe, policy=None, **training):
    """One step, and then noise: heads and adapters start at zero, and would hide any mistake."""
    run, small = folder / "run", {"batch_size": 2, "device_batch_size": 2, "validations": 0, "loader_workers": 0}
    settings = config(folder, policy, **small | {"precision": "fp32", "zero_stage": None} | training)
    model("train", dataset, "--recipe", recipe, "--steps", 1, "--config", settings, "--gpus", 0, "--out", run)
    random, path = torch.Generator().manual_seed(0), run / "weights.safetensors"
    weights = sorted(load_file(path).items())
    save_file({name: value + 0.1 * torch.randn(value.shape, generator=random) for name, value in weights}, path)
    return run


def evaluated(run, dataset):
    predictions = run.with_suffix(".parquet")
    model("eval", run, dataset, "--gpus", 0, "--out", predictions)
    return read_episodes(dataset, predictions)


def assert_as_evaluated(plans, episodes):
    assert episodes
    for plan, episode in zip(plans, episodes, strict=True):
        assert episode.miss_m(plan.waypoints) < 0.01
        for name in ("meta_action", "arrived", "rationale"):
            assert getattr(plan, name) == episode.evaluated[name]


def random_image(seed, size=(64, 36)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)).resize(size)


def saved(image, kind="JPEG", **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()
