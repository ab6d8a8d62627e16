"""Real processes: several ranks, DeepSpeed, and being killed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.model.support import config, model, publish, tiny_qwen
from wildnav_format.errors import UsageError
from wildnav_model.run import Run
from wildnav_model.training.engine import check_checkpoint

TIMEOUT_S = 900


def start(*arguments, by=None):
    """`by` names the function of launchers.py that runs the command."""
    module = ["tests.model.training.launchers", by] if by else ["wildnav_model"]
    return subprocess.Popen(
        [sys.executable, "-m", *module, *map(str, arguments)],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        start_new_session=True,
    )


def kill_after_a_checkpoint(process, run):
    deadline = time.monotonic() + TIMEOUT_S
    while not (run.info_path.exists() and run.info().steps):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert not run.info().finished


def weights(run):
    return load_file(Run(run).weights_path)


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights_although_its_dataset_has_grown(
    walks, tiny_citywalker, tmp_path, capfd
):
    dataset = shutil.copytree(walks, tmp_path / "dataset")
    settings = config(tmp_path, tiny_citywalker | {"dropout": 0.1}, batch_size=16, checkpoint_minutes=0)
    command = "train", dataset, "--recipe", "citywalker-small", "--config", settings, "--steps", 30, "--resume"
    # Not in this process: other tests leave it with settings, such as threads, that change the last bit.
    both = start(*command, f"--out={tmp_path / 'whole'}", f"--out={tmp_path / 'killed'}", by="in_turn")
    kill_after_a_checkpoint(both, Run(tmp_path / "killed"))
    publish(dataset, "a new city", "train")
    assert start(*command, "--out", tmp_path / "killed").wait(TIMEOUT_S) == 0
    assert "Resuming after step" in capfd.readouterr().out
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"), atol=0, rtol=0)
    assert not Run(tmp_path / "killed").checkpoints.exists()


@pytest.mark.parametrize("zero_stage", [2, 1, None])
@pytest.mark.slow
def test_two_ranks_match_one_at_the_same_global_batch(walks, tmp_path, zero_stage):
    pytest.importorskip("deepspeed")

    def command(name, **training):
        settings = config(tmp_path, batch_size=16, device_batch_size=4, clip_norm=0.1, **training)
        return "train", walks, "--recipe", "blind", "--config", settings, "--steps", 20, "--out", tmp_path / name

    model(*command("one"))
    assert start(*command("two", zero_stage=zero_stage), by="two_ranks").wait(TIMEOUT_S) == 0
    assert Run(tmp_path / "two").info().ranks == 2
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_only_the_first_rank_reads_the_dataset_to_start(walks, tiny_citywalker, tmp_path):
    settings = config(tmp_path, tiny_citywalker, batch_size=2, validations=0, loader_workers=0)
    command = "train", walks, "--recipe", "citywalker-small", "--config", settings, "--steps", 1, "--cache", tmp_path
    model(*command, "--out", tmp_path / "fills the cache")
    assert (
        start(tmp_path / "log", *command, "--out", tmp_path / "run", by="two_ranks_noting_opens").wait(TIMEOUT_S) == 0
    )

    def opened(rank):
        paths = map(Path, json.loads((tmp_path / f"log{rank}").read_text()))
        return [path.relative_to(walks) for path in paths if path.is_relative_to(walks)]

    first = Counter(path.parts[0] for path in opened(0))
    assert (first["videos"], first["frames"]) == (len(list(walks.glob("videos/*"))), 0)
    assert {path.parts[0] for path in opened(1)} == {"episodes"}
    assert len(set(opened(1))) < len(list(walks.glob("episodes/train/*")))


@pytest.mark.slow
def test_the_first_ranks_refusal_of_a_dataset_ends_every_rank(tmp_path, capfd):
    assert start("train", tmp_path, "--recipe", "blind", "--out", tmp_path / "run", by="two_ranks").wait(TIMEOUT_S)
    assert "it has no dataset.json" in " ".join(capfd.readouterr().err.split())


@pytest.mark.slow
def test_wildnav_on_two_deepspeed_ranks_survives_a_kill_and_matches_one_rank(walks, tmp_path):
    pytest.importorskip("deepspeed")
    policy = {"backbone": str(tiny_qwen(tmp_path / "qwen")), "picture_size": [64, 32], "instruction": ""}
    policy |= {"frozen_precision": "fp32", "max_rationale_tokens": 8}
    training = {"batch_size": 4, "device_batch_size": 1, "checkpoint_minutes": 0, "loader_workers": 0, "validations": 1}

    def command(name, **more):
        options = "--config", config(tmp_path, policy, **training, **more), "--steps", 8, "--resume"
        return "train", walks, "--recipe", "wildnav-inst", *options, "--out", tmp_path / name

    model(*command("one", zero_stage=None))
    assert start(*command("two"), by="two_ranks").wait(TIMEOUT_S) == 0
    kill_after_a_checkpoint(start(*command("killed"), by="two_ranks"), Run(tmp_path / "killed"))
    saved = Run(tmp_path / "killed").checkpoints / f"step-{Run(tmp_path / 'killed').info().steps}"
    kept = torch.load(saved / "mp_rank_00_model_states.pt", weights_only=False)["module"]
    assert kept.keys() == weights(tmp_path / "killed").keys()
    [share] = saved.glob("*zero_pp_rank_1_*")
    hidden = share.rename(tmp_path / "hidden")
    with pytest.raises(UsageError, match=r"copied in part: .*zero_pp_rank_1.* is missing"):
        check_checkpoint(Run(tmp_path / "killed"), Run(tmp_path / "killed").info())
    hidden.rename(share)
    assert start(*command("killed"), by="two_ranks").wait(TIMEOUT_S) == 0
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "two"), atol=0, rtol=0)
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "dtype", "share"), [("fp16", "float16", 0.01), ("bf16", "bfloat16", 0.05)])
def test_16_bits_under_zero_lose_no_step_and_follow_fp32(walks, tmp_path, precision, dtype, share):
    pytest.importorskip("deepspeed")
    policy = {"backbone": str(tiny_qwen(tmp_path / "qwen")), "picture_size": [64, 32], "instruction": ""}
    policy |= {"max_rationale_tokens": 4}
    training = {"batch_size": 2, "device_batch_size": 1, "checkpoint_minutes": 0, "loader_workers": 0}
    training |= {"validations": 1, "validation_episodes": 2}

    def command(name, frozen, **more):
        options = "--config", config(tmp_path, policy | {"frozen_precision": frozen}, **training, **more), "--steps", 4
        return "train", walks, "--recipe", "wildnav-think", *options, "--out", tmp_path / name

    def curve(name, tag):
        return [event.value for event in EventAccumulator(str(tmp_path / name / "tensorboard")).Reload().Scalars(tag)]

    model(*command("full", "fp32", zero_stage=None))
    assert start(dtype, *command("half", precision, precision=precision), by="in_16_bits").wait(TIMEOUT_S) == 0
    for tag in "train/skipped_steps", "train/loss", "val/ade_m":
        assert curve("half", tag) == pytest.approx(curve("full", tag), rel=share)
    assert all(not value.equal(value.half().float()) for value in weights(tmp_path / "half").values())
    torch.testing.assert_close(weights(tmp_path / "half"), weights(tmp_path / "full"), atol=3e-3, rtol=0)
