"""Opt-in: WILDNAV_PI3 and WILDNAV_LOGER name checkouts. It takes minutes, 12 GB of memory and 5 GB of disk."""

import gc
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from tests.cli.command import table, wildnav
from tests.dataset.made import all_rows
from tests.perceive import tiny_grounding_dino as tiny
from tests.reconstruct.learned.upstream import CHECKOUTS, random_checkpoints
from wildnav_data.perceive.devices import MIN_MEMORY_GB
from wildnav_data.reconstruct.pose_models import load_model
from wildnav_data.reconstruct.stitching import Windows
from wildnav_data.screen.spans import REASONS
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

pytestmark = pytest.mark.skipif(not all(CHECKOUTS.values()), reason="WILDNAV_PI3 and WILDNAV_LOGER name no checkouts")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    yield random_checkpoints(folder)
    shutil.rmtree(folder)


def images(count, width, height):
    return list(np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8))


def check(window, frames, patches):
    assert window.points.shape == (frames, patches, 3)
    assert np.nanmin(window.points[..., 2]) > 0
    assert window.centres.shape == (frames, 3) and np.isfinite(window.centres).all()
    assert np.linalg.det(window.world_from_camera) == pytest.approx(1, abs=0.02)


def test_the_real_classes_load_their_checkpoints_and_give_windows(settings):
    scaled, seen = load_model("loger", settings, "cpu"), images(4, 42, 28)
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
def test_full_images_on_a_gpu(settings, backend):
    check(load_model(backend, settings, "auto")(images(40, 672, 378)), 40, 48 * 27)


@pytest.mark.gpu
@needs_gpu
def test_fp16_agrees_with_bf16(settings, monkeypatch):
    model, seen = load_model("pi3x", settings, "auto"), images(8, 672, 378)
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
        start, last = list(windows.over(images(48, 672, 378)))[-1]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(last) < 48
    assert start + len(last) == 48


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.skipif(not CHECKOUTS["pi3x"], reason="WILDNAV_PI3 names no checkout")
def test_random_poses_are_dropped_with_a_reason(tmp_path):
    walk = Walk.generate(WalkSpec(2, 20, fov_deg=75, camera_height_m=1.5, width=640, height=360, fps=10, stops=False))
    write_walk(walk, video := tmp_path / "walk.mp4")
    detector = transformers.GroundingDinoForObjectDetection(transformers.GroundingDinoConfig())
    # Every box then scores 0.5, or a crowd of random people would be the reason.
    torch.nn.init.zeros_(detector.model.decoder.layer_norm.weight)
    detector.save_pretrained(tmp_path / "detector")
    tiny.processor().save_pretrained(tmp_path / "detector")
    perceive = {"model": str(tmp_path / "detector"), "label_score": 0.9, "blur_score": 0.9, "scene_model": None}
    learned = random_checkpoints(tmp_path).model_dump()

    def build(backend):
        config, data = tmp_path / f"{backend}.yaml", tmp_path / backend
        backends = {"perceive": perceive, "reconstruct": {"backend": backend, "learned": learned}}
        config.write_text(json.dumps(backends | {"vlm_screen": {"enabled": False}}))
        wildnav("build", video, "--out", data, "--profile", "paper", "--config", config, "--workers", 2)
        return all_rows(data)

    rows = build("pi3x")
    (record,), spans = table(rows, "videos"), table(rows, "spans")
    assert record["backends"]["reconstruct"] == "pi3x"
    assert not table(rows, "frames") and not table(rows, "episodes")
    assert {span["verdict"] for span in spans} <= set(REASONS)
    assert sum(span["end_s"] - span["start_s"] for span in spans) == pytest.approx(20, abs=0.2)
    # The poses are why: with the odometry's, the same walk and detector give episodes.
    assert table(build("odometry"), "episodes")
