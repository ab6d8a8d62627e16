"""Runs that were copied in part, that lost the run they started from, or whose data has changed."""

import contextlib
import shutil
from unittest import mock

import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText

from tests.model.support import config, model, publish, tiny_smolvlm
from wildnav_format.errors import UsageError
from wildnav_model import Policy
from wildnav_model.data.sampler import WindowSampler
from wildnav_model.run import Run
from wildnav_model.training.engine import Engine

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + 64 * b"0" + b"\nsize 88249960\n"
DAMAGES = {
    "is missing": lambda path: path.unlink(),
    "is empty": lambda path: path.write_bytes(b""),
    "is cut short": lambda path: path.write_bytes(path.read_bytes()[:-7]),
    "is a Git LFS pointer. Install Git LFS": lambda path: path.write_bytes(POINTER),
}


def interrupted(*command):
    """By Ctrl-C in its second step."""
    steps, step = iter([True, False]), Engine.step

    def step_or_stop(*args):
        if not next(steps):
            raise KeyboardInterrupt
        return step(*args)

    with mock.patch.object(Engine, "step", step_or_stop):
        model(*command, status=130)


@contextlib.contextmanager
def damaged(path, damage):
    whole = path.read_bytes()
    damage(path)
    try:
        yield
    finally:
        path.write_bytes(whole)


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    """In shards, as large models are."""
    folder = tiny_smolvlm(tmp_path_factory.mktemp("vlm"))
    whole = AutoModelForImageTextToText.from_pretrained(folder)
    whole.save_pretrained(folder, max_shard_size="100KB")
    (folder / "model.safetensors").unlink(missing_ok=True)
    return {"backbone": str(folder), "picture_size": [64, 32], "vision_layers": 1, "layers": 1}


@pytest.fixture(scope="module", params=["citywalker-small", "wildnav-small"])
def unfinished(request, walks, tiny_citywalker, vlm, tmp_path_factory):
    """A run with a checkpoint, and the command that resumes it but for --out."""
    folder, policy = tmp_path_factory.mktemp("unfinished"), vlm if "wild" in request.param else tiny_citywalker
    settings = config(folder, policy, batch_size=2, validations=0, checkpoint_minutes=0, cache_features=False)
    command = "train", walks, "--recipe", request.param, "--config", settings, "--steps", 3, "--resume"
    interrupted(*command, "--out", folder / "run")
    return folder / "run", command


@pytest.mark.parametrize("fault", DAMAGES)
def test_any_file_that_was_copied_in_part_is_named_by_each_command_that_needs_it(unfinished, walks, tmp_path, fault):
    run = shutil.copytree(unfinished[0], tmp_path / "copy")
    names = {path.relative_to(run).as_posix() for path in run.rglob("[!.]*") if path.is_file()}
    names = {name for name in names if not name.startswith("tensorboard") and "generation_config" not in name}
    assert {"run.json", "backbone/config.json", "checkpoints/step-1/state.pt"} < names
    for name in sorted(names):
        commands = [(*unfinished[1], "--out", run)]
        if not name.startswith("checkpoints"):
            commands.append(("eval", run, walks, "--out", tmp_path / "p.parquet"))
            commands.append(("train", walks, "--init", run, "--steps", 1, "--out", tmp_path / "tuned"))
        if not name.startswith("checkpoints") and not name.endswith(".txt"):
            commands.append(("export", run, "--out", tmp_path / "exported"))
        named = name.replace("preprocessor", "*processor") if fault == "is missing" else name
        with damaged(run / name, DAMAGES[fault]):
            for command in commands:
                assert f"{run} was copied in part: {named} {fault}" in model(*command, status=2)
    assert list(tmp_path.iterdir()) == [run]


def test_a_missing_backbone_is_not_blamed_on_the_hub(unfinished, tmp_path):
    copy = shutil.copytree(unfinished[0], tmp_path / "copy", ignore=shutil.ignore_patterns("backbone"))
    with pytest.raises(UsageError, match=r"copied in part: backbone/config\.json is missing\. Copy it again"):
        Policy.load(copy)


def test_a_list_that_was_cut_between_two_lines_does_not_hide_a_leak(unfinished, walks, tmp_path):
    run = unfinished[0]
    for name in "learnt.txt", "videos.txt":
        with damaged(run / name, lambda path: path.write_bytes(path.read_bytes().splitlines(True)[0])):
            assert f"{name} is cut short" in model("eval", run, walks, "--out", tmp_path / "p.parquet", status=2)


def test_a_model_that_was_cloned_without_git_lfs_is_refused_as_a_backbone(walks, tiny_citywalker, vlm, tmp_path):
    for recipe, policy in ("citywalker-small", tiny_citywalker), ("wildnav-small", vlm):
        clone = shutil.copytree(policy["backbone"], tmp_path / recipe)
        max(clone.glob("*.safetensors")).write_bytes(POINTER)
        options = "--config", config(tmp_path, policy | {"backbone": str(clone)}), "--out", tmp_path / "run"
        assert "git lfs pull" in model("train", walks, "--recipe", recipe, *options, status=2)


def test_a_fine_tune_resumes_wherever_its_first_run_has_gone(walks, tmp_path):
    first, renamed, other = tmp_path / "first", tmp_path / "renamed", tmp_path / "other"
    for seed, run in enumerate([first, other]):
        model("train", walks, "--recipe", "blind", "--steps", 1, "--seed", seed, "--out", run)
    command = "train", walks, "--config", config(tmp_path, checkpoint_minutes=0), "--steps", 3, "--resume"
    model(*command, "--init", first, "--out", tmp_path / "whole")
    interrupted(*command, "--init", first, "--out", tmp_path / "stopped")
    first.rename(renamed)
    for number, init in enumerate([("--init", renamed), ("--init", first), ()]):
        run = Run(shutil.copytree(tmp_path / "stopped", tmp_path / str(number)))
        assert "Resuming after step 1" in model(*command, *init, "--out", run.folder)
        assert run.info().init == "first"
        whole = load_file(Run(tmp_path / "whole").weights_path)
        torch.testing.assert_close(load_file(run.weights_path), whole, atol=1e-6, rtol=0)
    assert "--init was first" in model(*command, "--init", other, "--out", tmp_path / "stopped", status=2)


def test_a_finished_run_does_not_pass_for_one_on_a_dataset_that_has_grown(tmp_path):
    data, settings = tmp_path / "data", config(tmp_path, checkpoint_minutes=0)
    command = "train", data, "--recipe", "blind", "--config", settings, "--steps", 3, "--resume", "--out"
    publish(data, "old", "train", seconds=20)
    model(*command, tmp_path / "run")
    interrupted(*command, tmp_path / "stopped")
    publish(data, "only for scoring", "test", seconds=20)
    assert "has finished its 3 steps" in model(*command, tmp_path / "run")
    publish(data, "new", "train", seconds=20)
    assert "it had 11 episodes, and now there are 22" in model(*command, tmp_path / "run", status=2)
    assert "leaves out the 2 videos added since" in model(*command, tmp_path / "stopped")


def test_a_run_that_an_earlier_release_began_keeps_its_order(walks, tmp_path):
    command = "train", walks, "--recipe", "blind", "--config", config(tmp_path, checkpoint_minutes=0), "--steps", 3
    interrupted(*command, "--out", tmp_path / "run")
    run = Run(tmp_path / "run")
    assert run.info().sampler_version == 2
    run.info_path.write_text(run.info().model_dump_json(exclude={"sampler_version"}))
    with mock.patch.object(Engine, "step", autospec=True, side_effect=Engine.step) as step:
        model(*command, "--resume", "--out", run.folder)
    ids = [
        name
        for path in sorted(walks.glob("episodes/train/*"))
        for name in pq.read_table(path)["episode_id"].to_pylist()
    ]
    sampler = WindowSampler([len(ids)], [1], 0, 64)
    drawn = [name for call in step.call_args_list for name in call.args[1][0].episode_ids]
    assert drawn == [ids[sampler[position].episode] for position in range(64, 192)]
    assert run.info().sampler_version == 1
