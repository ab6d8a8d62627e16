"""The paper profile through the real command, with both models at full size on a GPU and random weights."""

import json

import pytest
import torch
import transformers

from tests.cli.command import table, wildnav
from tests.dataset.made import all_rows
from tests.perceive.grounding import tiny
from tests.reconstruct.learned.upstream import CHECKOUTS, random_checkpoints
from wildnav_data.screen.spans import REASONS
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk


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
    perceive = {"model": str(tmp_path / "detector"), "label_score": 0.9, "blur_score": 0.9}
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
