import json
import shutil

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.model.support import config, model, publish, tiny_qwen
from wildnav_data.stages import explain
from wildnav_model.policies.blind import Blind
from wildnav_model.policies.dinov2 import Dinov2
from wildnav_model.run import Run
from wildnav_model.training.engine import Engine
from wildnav_model.training.mixture import Mixture
from wildnav_model.training.request import Request


def ade_by_role(predictions):
    scores = json.loads(pq.read_schema(predictions).metadata[b"wildnav"])["scores"]
    return {row["role"]: row["ade"] for row in sorted(scores, key=lambda row: -row["ade"]) if row["group"] == "all"}


def first_second_error_m(predictions, walks):
    planned = np.array(pq.read_table(predictions)["waypoints"].to_pylist())
    true = np.array(pq.read_table(walks / "episodes" / "test")["future"].to_pylist())
    return np.linalg.norm(planned - true, axis=-1)[:, 0].mean()


def weights(run):
    return load_file(Run(run).weights_path)


@pytest.fixture(scope="module")
def seeing(walks, tiny_citywalker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeing")
    settings = config(folder, tiny_citywalker | {"grid": [4, 2]}, validations=2)
    model("train", walks, "--recipe", "citywalker-small", "--config", settings, "--steps", 240, "--out", folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def blind(walks, tmp_path_factory):
    run = tmp_path_factory.mktemp("blind") / "run"
    model("train", walks, "--recipe", "blind", "--steps", 150, "--out", run)
    return run


def test_citywalker_learns_what_only_the_images_say(walks, seeing, blind, tmp_path):
    for run in seeing, blind:
        model("eval", run, walks, "--out", tmp_path / f"{run.parent.name}.parquet")
    sighted, unsighted = (tmp_path / f"{run.parent.name}.parquet" for run in (seeing, blind))
    assert first_second_error_m(sighted, walks) < 0.5 * first_second_error_m(unsighted, walks)
    ade = ade_by_role(sighted)
    assert ade["policy"] < 0.8 * min(ade["swapped"], ade["baseline"], ade_by_role(unsighted)["policy"])
    assert "swapped" not in ade_by_role(unsighted)


def test_a_run_needs_nothing_outside_its_folder(walks, seeing, dinov2, tmp_path):
    model("eval", seeing, walks, "--out", tmp_path / "before.parquet")
    moved = shutil.copytree(seeing, tmp_path / "elsewhere" / "run")
    hidden = dinov2.rename(tmp_path / "hidden")
    try:
        model("eval", moved, walks, "--out", tmp_path / "after.parquet", "--cache", tmp_path / "empty")
    finally:
        hidden.rename(dinov2)
    assert pq.read_table(tmp_path / "after.parquet").equals(pq.read_table(tmp_path / "before.parquet"))
    assert str(walks.parent) not in Run(moved).info_path.read_text("utf-8")


def test_weights_and_features_are_as_readable_to_others_as_any_file(seeing, private_cache):
    files = [*seeing.rglob("*.safetensors"), next(private_cache.rglob("*.safetensors"))]
    assert len(files) == 3
    assert {file.stat().st_mode for file in files} == {Run(seeing).info_path.stat().st_mode}


def test_tensorboard_has_each_loss_and_the_validations(seeing):
    events = EventAccumulator(str(seeing / "tensorboard")).Reload()
    losses = {f"train/{name}" for name in ("loss", "trajectory", "orientation", "arrival", "feature", "meta_action")}
    assert losses <= set(events.Tags()["scalars"])
    assert [event.step for event in events.Scalars("val/ade_m")] == [120, 240]


@pytest.mark.parametrize("recipe", ["citywalker", "citywalker-small"])
def test_the_cache_encodes_each_frame_once_and_changes_no_weight(walks, tiny_citywalker, tmp_path, monkeypatch, recipe):
    encoded, forward = [], Dinov2.forward
    monkeypatch.setattr(Dinov2, "forward", lambda self, some: encoded.append(len(some)) or forward(self, some))

    def train(name, **training):
        encoded.clear()
        settings = config(tmp_path, tiny_citywalker, batch_size=8, validations=0, loader_workers=0, **training)
        options = "--config", settings, "--steps", 3, "--cache", tmp_path / "cache", "--out", tmp_path / name
        model("train", walks, "--recipe", recipe, *options)
        return sum(encoded)

    assert train("first") == 400 * (2 if recipe == "citywalker-small" else 1)
    assert train("second") == 0
    assert train("without", cache_features=False) == 3 * 8 * 10
    torch.testing.assert_close(weights(tmp_path / "without"), weights(tmp_path / "first"), atol=2e-3, rtol=0)


@pytest.mark.parametrize("recipe", ["wildnav-inst", "wildnav-think"])
def test_wildnav_trains_and_is_scored_on_its_own_rationales(walks, tmp_path, recipe):
    policy = {"backbone": str(tiny_qwen(tmp_path / "qwen")), "picture_size": [64, 32], "instruction": ""}
    policy |= {"frozen_precision": "fp32", "max_rationale_tokens": 4}
    settings = config(tmp_path, policy, zero_stage=None, batch_size=2, validations=0, loader_workers=0)
    printed = model("train", walks, "--recipe", recipe, "--config", settings, "--steps", 2, "--out", tmp_path / "run")
    assert "0 teacher-written, 364 rule-written, 0 missing" in printed
    model("eval", tmp_path / "run", walks, "--split", "val", "--out", tmp_path / "p.parquet")
    rows = pq.read_table(tmp_path / "p.parquet").to_pylist()
    assert all(row["meta_action"] and (row["rationale"] is None) == (recipe == "wildnav-inst") for row in rows)
    assert all(len(row["rationale"] or "") <= 4 for row in rows)


def test_think_refuses_a_dataset_whose_rationales_all_failed(tmp_path, monkeypatch):
    monkeypatch.setattr(explain, "check_rationale", lambda *_: ["trajectory: it ends elsewhere"])
    publish(tmp_path / "data", "failed", "train", seconds=12)
    policy = {"backbone": str(tiny_qwen(tmp_path / "qwen")), "picture_size": [64, 32]}
    options = "--config", config(tmp_path, policy, zero_stage=None, batch_size=1), "--steps", 1, "--out", tmp_path / "r"
    assert "none of these 3 has one" in model(
        "train", tmp_path / "data", "--recipe", "wildnav-think", *options, status=2
    )


def test_fine_tuning_starts_from_its_run_and_leaves_it_alone(walks, seeing, tmp_path):
    before = weights(seeing)
    listed = tmp_path / "ids.txt"
    ids = pq.read_table(walks / "episodes" / "mine")["episode_id"].to_pylist()
    listed.write_text("\r\n".join(["episode_id", *ids[:9], ""]), "utf-8-sig")
    printed = model("train", walks, "--init", seeing, "--episodes", listed, "--steps", 1, "--out", tmp_path / "tuned")
    assert "citywalker-small: 9 episodes" in printed
    moved = max((value - before[name]).abs().max() for name, value in weights(tmp_path / "tuned").items())
    assert 0 < moved < 1e-3
    torch.testing.assert_close(weights(seeing), before, atol=0, rtol=0)


def test_datasets_and_lists_are_mixed_by_weight_and_hours_nest(walks, tmp_path):
    publish(tmp_path / "cars", "car", "train", platform="drive", speed_mps=9)
    plain = Mixture.choose([(str(walks), None), (str(tmp_path / "cars"), None)], [], None)
    weighted = Mixture.choose([(str(walks), None), (str(tmp_path / "cars"), 3)], [], None)
    assert (list(map(len, plain.sets)), list(map(len, weighted.sets)), weighted.weights) == ([415], [364, 51], [1, 3])
    few, more = (Mixture.choose([(str(walks), None)], [], hours).sets[0] for hours in (0.03, 0.06))
    assert (len(few), len(more)) == (108, 216)
    assert more.between(0, 108).digest() == few.digest()
    printed = model("train", walks, f"{tmp_path}/cars:0.5", "--recipe", "blind", "--steps", 2, "--out", tmp_path / "r")
    assert "415 episodes of 5 videos" in printed
    assert Run(tmp_path / "r").info().platforms == ("drive", "walk")


def test_a_loss_that_is_not_finite_stops_the_run_at_its_last_good_checkpoint(walks, tmp_path, monkeypatch):
    calls, forward = iter([1, 1, float("nan")]), Blind.forward
    monkeypatch.setattr(Blind, "forward", lambda self, batch: {"loss": forward(self, batch)["loss"] * next(calls)})
    options = "--config", config(tmp_path, checkpoint_minutes=0), "--steps", 5, "--out", tmp_path / "run"
    assert "not finite at step 3" in model("train", walks, "--recipe", "blind", *options, status=1)
    assert Run(tmp_path / "run").info().steps == 2
    assert all(value.isfinite().all() for value in weights(tmp_path / "run").values())


def test_in_fp16_overflowing_gradients_are_tried_again_and_an_overflowing_loss_is_skipped(walks, tmp_path, monkeypatch):
    outcomes, shown = iter([(1, False), (1, False), (1, True), (float("inf"), False), (1, True)]), []

    def step(self, batches, lr_factor):
        self.precision, (loss, is_finite) = torch.float16, next(outcomes)
        shown.append([batch.episode_ids for batch in batches])
        return {"loss": loss}, is_finite

    monkeypatch.setattr(Engine, "step", step)
    assert "1 steps overflowed" in model("train", walks, "--recipe", "blind", "--steps", 3, "--out", tmp_path / "run")
    assert shown[0] == shown[1] == shown[2] != shown[3] != shown[4]


def test_paths_may_start_with_a_tilde_and_lists_may_be_in_a_store(walks, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    ids = pq.read_table(walks / "episodes" / "mine", columns=["episode_id"])
    pq.write_table(ids[:3], tmp_path / "ids.parquet")
    with fsspec.open(f"memory://{tmp_path.name}/ids.txt", "w") as file:
        file.write(ids[0][5].as_py())
    lists = "--episodes=~/ids.parquet", f"--episodes=memory://{tmp_path.name}/ids.txt:2"
    assert "4 episodes" in model("train", walks, "--recipe", "blind", *lists, "--steps", 1, "--out=~/run")
    assert Run(tmp_path / "run").info().finished
    assert "not at a URL" in model("train", walks, "--recipe", "blind", "--out", "memory://runs/a", status=2)


def test_one_episode_has_no_other_to_swap_images_with(seeing, tmp_path):
    publish(tmp_path / "data", "short", "test", seconds=10)
    model("eval", seeing, tmp_path / "data", "--out", tmp_path / "p.parquet")
    assert set(ade_by_role(tmp_path / "p.parquet")) == {"policy", "baseline"}


def test_damaged_features_are_named(walks, seeing, tmp_path):
    command = "eval", seeing, walks, "--split", "val", "--cache", tmp_path, "--out", tmp_path / "p.parquet"
    model(*command)
    [features] = tmp_path.rglob("*.safetensors")
    features.write_bytes(features.read_bytes()[:-1])
    assert f"{features} is damaged" in model(*command, status=1)


def test_relative_paths_may_hold_colons(walks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model("train", walks, "--recipe", "blind", "--steps", 1, "--out", "at12:30::a")
    model("eval", "at12:30::a", walks, "--out", "at12:30::a/p.parquet")
    assert len(list((tmp_path / "at12:30::a" / "tensorboard").iterdir())) == 1
    assert pq.read_metadata(tmp_path / "at12:30::a" / "p.parquet").num_rows == 93


def test_fine_tuning_refuses_a_backbone_that_it_would_not_use(walks, seeing, tmp_path):
    options = "--config", config(tmp_path, {"backbone": "facebook/dinov2-large"}), "--out", tmp_path / "run"
    assert "Leave out policy.backbone" in model("train", walks, "--init", seeing, *options, status=2)


def test_fine_tuning_by_another_recipe_records_the_backbone_that_it_has(seeing, tmp_path):
    _, recipe = Request((), tmp_path, "citywalker", seeing).settings(torch.device("cpu"))
    assert recipe.policy.backbone == Run(seeing).info().settings.policy.backbone


def test_footage_that_a_run_or_its_parent_learnt_is_not_scored_as_unseen(walks, blind, tmp_path):
    publish(tmp_path / "other", "new", "train")
    model("train", tmp_path / "other", "--init", blind, "--steps", 1, "--out", tmp_path / "tuned")
    video_id = publish(tmp_path / "other", "train2", "test")
    for run in blind, tmp_path / "tuned":
        assert f"{video_id}-000004" in model("eval", run, tmp_path / "other", "--out", tmp_path / "p.parquet", status=2)


def test_a_run_names_no_home(walks, tiny_citywalker, dinov2, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(dinov2.parent))
    settings = config(tmp_path, tiny_citywalker, batch_size=2, validations=0)
    model("train", walks, "--recipe", "citywalker-small", "--config", settings, "--steps", 1, "--out", tmp_path / "run")
    assert Run(tmp_path / "run").info().settings.policy.backbone == f"~/{dinov2.name}"


def test_wrong_calls_name_the_remedy_and_write_nothing(walks, blind, tmp_path):
    out, paper, listed = tmp_path / "run", tmp_path / "paper", tmp_path / "ids.txt"

    def refused(*arguments, out=out):
        return model("train", *arguments, "--out", out, status=2)

    publish(paper, "tested", "test", goal="paper")
    assert "--split train" in refused(paper, "--recipe", "blind")
    assert "--goal far --reprocess" in model("eval", blind, paper, "--out", tmp_path / "p.parquet", status=2)
    publish(paper, "trained", "train", goal="paper")
    assert "--goal far --reprocess" in refused(walks, paper, "--recipe", "blind")
    assert "--goal far --reprocess" in refused(paper, "--init", blind)
    assert "Give each video once" in refused(walks, walks, "--recipe", "blind")
    assert "Leave out --recipe" in refused(walks, "--init", blind, "--recipe", "citywalker")
    assert "Give --recipe" in refused(walks)
    assert "training.batchsize" in refused(walks, "--recipe", "blind", "--config", config(tmp_path, batchsize=1))
    assert "rationales" in refused(walks, "--recipe", "wildnav-small", "--config", config(tmp_path, mirror=True))
    assert "not a positive number" in refused(f"{walks}:0", "--recipe", "blind")
    assert "sees" in refused(walks, "--recipe", "blind", "--gpus", 999)
    listed.write_text(pq.read_table(walks / "episodes" / "test")["episode_id"][0].as_py())
    assert "kept for evaluation" in refused(walks, "--recipe", "blind", "--episodes", listed)
    listed.write_text("0123456789abcdef-000004")
    assert "not in the dataset" in refused(walks, "--recipe", "blind", "--episodes", listed)
    not_dinov2 = config(tmp_path, {"backbone": str(tiny_qwen(tmp_path / "qwen"))})
    assert "DINOv2" in refused(walks, "--recipe", "citywalker", "--config", not_dinov2)
    assert not list(out.glob("[!.]*"))
    assert "Add --resume" in refused(walks, "--recipe", "blind", out=blind)
    assert "training.steps was 150" in refused(walks, "--recipe", "blind", "--steps", 9, "--resume", out=blind)
    assert "is not empty" in refused(walks, "--recipe", "blind", "--resume", out=paper)
    assert "has finished" in model("train", walks, "--recipe", "blind", "--steps", 150, "--resume", "--out", blind)
