"""GroundingDINO and a user's vocabulary through the real command, with a tiny model whose answers mean nothing."""

import json

import numpy as np
import pytest

from tests.cli.command import snapshot, table, wildnav
from tests.dataset.made import all_rows
from tests.perceive import tiny_grounding_dino as tiny
from wildnav_data.perceive.heads import MIN_FACE_PX, head_of
from wildnav_format.images import decode_jpeg
from wildnav_format.objects import Detection
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

CONFIG = """
video: {clip_s: 10, overlap_s: 2, picture_px: 384}
reconstruct: {pixels: 82944, points: 300}
perceive: {backend: grounding-dino, model: model, size_px: 320, vocabulary: my words.csv, scene_model: null}
"""
VOCABULARY = """name,moves,placement,typical_height_m,marks_crossing,prompts
屋台,no,standing,2,yes,car
lantern,no,raised,0.5,yes,traffic light
"""


@pytest.mark.slow
def test_a_build_with_the_users_vocabulary_outlives_its_file(tmp_path):
    walk = Walk.generate(WalkSpec(2, 15, fov_deg=75, camera_height_m=1.5, width=384, height=216, fps=10, stops=False))
    write_walk(walk, tmp_path / "walk.mp4")
    tiny.save(tmp_path / "model")
    data, words = tmp_path / "data", tmp_path / "my words.csv"
    (tmp_path / "config.yaml").write_text(CONFIG)
    words.write_text(VOCABULARY, encoding="utf-8")

    def build(*arguments, **how):
        return wildnav("build", *arguments, "--out", data, "--cache", tmp_path / "cache", cwd=tmp_path, **how)

    # Each process lists its imports, and only one of them may load a model.
    output = build(
        "walk.mp4", "--fov", 75, "--camera-height", 1.5, "--config", "config.yaml", "--workers", 2,
        "--device", "cpu",
        env={"PYTHONPROFILEIMPORTTIME": "1"},
    )  # fmt: skip
    assert sum(line.rpartition("|")[2].strip() == "torch" for line in output.splitlines()) == 1

    rows = all_rows(data)
    episodes, (video,) = table(rows, "episodes"), table(rows, "videos")
    assert {seen["category"] for row in episodes for seen in row["objects"]} == {"lantern", "person", "屋台"}
    assert any("crossing" in row["scenarios"] and "屋台" in row["rationale_text"] for row in episodes)
    described = (data / "dataset.json").read_text(encoding="utf-8")
    assert json.loads(described)["vocabularies"]["categories"] == ["lantern", "person", "屋台"]
    assert "words.csv" not in described + video["settings"]
    assert tmp_path.name not in described + video["settings"]
    details = [
        (head_detail(frame, decode_jpeg(frame["image"]["bytes"])), head_detail(frame, walk.render(frame["t"])))
        for frame in table(rows, "frames")
    ]
    ratios = [stored / filmed for stored, filmed in details if filmed]
    assert ratios and max(ratios) < 0.6

    words.write_text(VOCABULARY.replace("0.5", "0.7"), encoding="utf-8")
    assert "--reprocess" in build("walk.mp4", "--config", "config.yaml", status=2)
    words.unlink()
    before = snapshot(data)
    build("walk.mp4")
    assert snapshot(data) == before

    # A video that is not named stays on its own vocabulary, and can still be relabelled.
    words.write_text("name,moves,typical_height_m\nkiosk,no,2.5")
    assert "old values of perceive.vocabulary" in build("--config", "config.yaml", "--goal", "paper", "--reprocess")
    relabelled = table(all_rows(data), "episodes")
    assert [(row["objects"], row["scenarios"][:1]) for row in relabelled] == [
        (row["objects"], row["scenarios"][:1]) for row in episodes
    ]
    assert {row["goal_horizon_s"] for row in relabelled} == {5}


def head_detail(frame, rgb):
    height, width = rgb.shape[:2]
    heads = np.zeros((height, width), bool)
    for seen in frame["objects"]:
        head = head_of(Detection(seen["category"], seen["score"], seen["box"]), width, height)
        left, top, right, bottom = np.clip(head.region_px, 0, None).astype(int)
        heads[top:bottom, left:right] |= seen["category"] == "person" and head.face_px >= MIN_FACE_PX
    return np.abs(np.gradient(rgb.mean(axis=2), axis=1))[heads].sum()
