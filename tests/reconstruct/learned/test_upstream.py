"""Opt-in: WILDNAV_PI3 and WILDNAV_LOGER name checkouts. It takes minutes, 12 GB of memory and 5 GB of disk."""

import gc
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.reconstruct.learned.upstream import CHECKOUTS, random_checkpoints
from wildnav_data.devices import MIN_MEMORY_GB
from wildnav_data.reconstruct.pose_models import load_model
from wildnav_data.reconstruct.stitching import Windows

pytestmark = pytest.mark.skipif(not all(CHECKOUTS.values()), reason="WILDNAV_PI3 and WILDNAV_LOGER name no checkouts")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    yield random_checkpoints(folder)
    shutil.rmtree(folder)


def pictures(count, width, height):
    return list(np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8))


def check(window, frames, patches):
    assert window.points.shape == (frames, patches, 3)
    assert np.nanmin(window.points[..., 2]) > 0
    assert window.centres.shape == (frames, 3) and np.isfinite(window.centres).all()
    assert np.linalg.det(window.world_from_camera) == pytest.approx(1, abs=0.02)


def test_the_real_classes_load_their_checkpoints_and_give_windows(settings):
    scaled, seen = load_model("loger", settings, "cpu"), pictures(4, 42, 28)
    metric = scaled.metric(seen)
    check(metric, 4, 6)
    # Steps of three frames, so that LoGeR's memory and its merging of steps run too.
    loger = replace(scaled.shape, options=scaled.shape.options | {"window_size": 3, "overlap_size": 1})
    for layer in loger.module.ttt_layers:
        layer.muon_update_steps = 0  # these are in bf16, which takes an hour on a processor that lacks it
    with torch.compiler.set_stance("force_eager"):
        window = replace(scaled, shape=loger)(seen)
    check(window, 4, 6)
    assert loger.module._last_window_size == 3  # it ignores keywords that it does not know
    assert np.median(window.log_depth_ratios(metric)) == pytest.approx(0, abs=1e-6)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("backend", ["pi3x", "loger"])
def test_full_pictures_on_a_gpu(settings, backend):
    check(load_model(backend, settings, "auto")(pictures(40, 672, 378)), 40, 48 * 27)


@pytest.mark.gpu
@needs_gpu
def test_fp16_agrees_with_bf16(settings, monkeypatch):
    model, seen = load_model("pi3x", settings, "auto"), pictures(8, 672, 378)
    usual = model(seen)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _=None: (7, 0))
    as_on_a_v100 = model(seen)
    check(as_on_a_v100, 8, 48 * 27)
    assert 0 < np.median(np.abs(as_on_a_v100.log_depth_ratios(usual))) < 0.01
    assert as_on_a_v100.centres == pytest.approx(usual.centres, abs=0.002)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("backend", ["pi3x", "loger"])
def test_the_least_memory_is_enough_with_smaller_windows(settings, backend):
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(MIN_MEMORY_GB[backend] * 1e9 / torch.cuda.mem_get_info()[1])
    try:
        windows = Windows(load_model(backend, settings, "auto"), 48)
        start, last = list(windows.over(pictures(48, 672, 378)))[-1]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(last) < 48
    assert start + len(last) == 48
