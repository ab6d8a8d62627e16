import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.torch import load_file

from benchmarks.harness.deployed import Graphs, by_api
from examples.fitting import fitted
from tests.model.serving.runs import GOAL, HISTORY, assert_as_evaluated, evaluated, random_image, trained
from tests.model.support import model, tiny_qwen, tiny_smolvlm
from wildnav_model import Policy
from wildnav_model.data.images import fit
from wildnav_model.recipes import RECIPES
from wildnav_model.serving import onnx_export
from wildnav_model.serving.onnx_export import _verify, open_session

OTHER_CITYWALKERS = [name for name in RECIPES if name.startswith("citywalker") and name != "citywalker-small"]


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "new" / "on [nx]"
    assert "platform robot" in model("export", run, "--out", folder)
    return folder


def by_onnx(folder, episodes):
    sessions, names = Graphs(folder), json.loads((folder / "policy.json").read_bytes())["meta_actions"]
    for episode in episodes:
        said = sessions.plan(episode.jpegs, episode.row["history"], episode.row["goal"])
        action = names[said["meta_action"]] if "meta_action" in said else None
        yield SimpleNamespace(**{"arrived": None} | said | {"meta_action": action, "rationale": None})


def test_onnx_plans_as_eval_does(exported, episodes):
    assert_as_evaluated(by_onnx(exported, episodes), episodes)


def test_the_files_name_no_folder_of_this_machine(exported):
    assert sorted(path.name for path in exported.iterdir()) == ["encoder.onnx", "planner.onnx", "policy.json"]
    for path in exported.iterdir():
        assert Path(onnx_export.__file__).parent.as_posix().encode() not in path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("recipe", OTHER_CITYWALKERS)
def test_so_it_does_for_the_other_recipes(recipe, robot_walks, tinier_citywalker, tmp_path):
    run = trained(tmp_path, robot_walks, recipe, tinier_citywalker)
    model("export", run, "--out", tmp_path / "onnx")
    episodes = evaluated(run, robot_walks)
    assert_as_evaluated(by_onnx(tmp_path / "onnx", episodes), episodes)


@pytest.mark.slow
def test_the_blind_network_is_a_planner_alone(robot_walks, tmp_path):
    run, out = trained(tmp_path, robot_walks, "blind"), tmp_path / "onnx"
    model("export", run, "--out", out, "--platform", "drive")
    feed = {"history": np.float32(HISTORY), "goal": np.float32(GOAL)}
    (waypoints,) = open_session(out / "planner.onnx").run(["waypoints"], feed)
    planned = Policy.load(run, platform="drive").plan([random_image(0)] * 5, HISTORY, GOAL)
    assert waypoints == pytest.approx(planned.waypoints, abs=1e-3)


def test_the_example_fits_an_image_of_any_shape_as_training_does():
    random = np.random.default_rng(0)
    for height, width in [(126, 224), (252, 448), (1, 500), *random.integers(8, 500, (20, 2))]:
        noise = random.integers(0, 256, (height, width, 3), np.uint8)
        assert np.array_equal(fitted(noise, 126, 224), fit(noise, (224, 126))), (height, width)


def test_graphs_that_plan_otherwise_than_the_run_are_not_published(run, exported, tmp_path, monkeypatch):
    def robots_graphs_for_a_car(run, folder, platform):
        shutil.copytree(exported, folder, dirs_exist_ok=True)
        return platform, _verify(Policy.load(run.folder, platform=platform, device="cpu"), folder)

    monkeypatch.setattr(onnx_export, "write_graphs", robots_graphs_for_a_car)
    assert "m from torch" in model("export", run, "--out", tmp_path / "onnx", "--platform", "drive", status=1)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(run, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "mine.txt", run):
        assert "Give a new --out" in model("export", run, "--out", out, status=2)


@pytest.mark.parametrize(
    ("recipe", "backbone", "cuts"),
    [
        ("wildnav-small", tiny_smolvlm, {"vision_layers": 1, "layers": 1}),
        pytest.param("wildnav-think", tiny_qwen, {"frozen_precision": "fp32"}, marks=pytest.mark.slow),
        pytest.param("wildnav-inst", tiny_qwen, {}, marks=pytest.mark.slow),
    ],
)
def test_merged_weights_plan_as_the_run_does(recipe, backbone, cuts, robot_walks, tmp_path):
    tiny = {"backbone": str(backbone(tmp_path / "vlm")), "picture_size": [64, 32], "max_rationale_tokens": 4}
    run, merged = trained(tmp_path, robot_walks, recipe, tiny | cuts | {"instruction": ""}), tmp_path / "merged"
    episodes = evaluated(run, robot_walks)[:4]
    assert_as_evaluated(by_api(Policy.load(run, device="cpu"), episodes), episodes)
    merged.mkdir()
    model("export", run, "--out", merged)
    shutil.rmtree(run)
    assert not any("lora" in name for path in merged.rglob("*.safetensors") for name in load_file(path))
    assert_as_evaluated(by_api(Policy.load(merged, device="cpu"), episodes), episodes)
    assert "already merged" in model("export", merged, "--out", tmp_path / "again", status=2)
    model("train", robot_walks, "--init", merged, "--steps", 1, "--gpus", 0, "--out", tmp_path / "tuned")
