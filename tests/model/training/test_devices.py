"""GPUs and their drivers, imitated where torch asks about them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from accelerate import PartialState

from tests.model.support import config, model, tiny_qwen
from tests.model.training import launchers
from wildnav_format.errors import UsageError
from wildnav_model import Policy
from wildnav_model.run import Run
from wildnav_model.training import train

BLIND = Path(__file__).parents[1] / "released" / "blind"
CAUSE, REMEDY = "driver on your system is too old (found version 12040)", "CUDA 13 build needs NVIDIA driver 580"


@pytest.mark.slow
def test_with_an_old_driver_each_command_says_so_in_one_line_and_uses_the_cpu(walks, tiny_citywalker, tmp_path):
    run, settings = tmp_path / "run", config(tmp_path, tiny_citywalker, batch_size=2, validations=0)
    commands = [
        ["export", BLIND, "--out", tmp_path / "onnx"],  # it never wants the GPU
        ["train", walks, "--recipe", "citywalker-small", "--config", settings, "--steps", "1", "--out", run],
        ["eval", run, walks, "--split", "val", "--out", tmp_path / "p.parquet"],
    ]
    command = [sys.executable, "-m", launchers.__name__, "old_driver", json.dumps(commands, default=str)]
    result = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert "on 1 x cpu" in result.stdout
    said = [line for line in result.stderr.splitlines() if "driver" in line]
    assert len(said) == 2 and all(CAUSE in line and REMEDY in line and "Using the CPU" in line for line in said)


def test_with_an_old_driver_a_policy_loads_on_the_cpu_unless_a_gpu_was_asked_for(walks, tmp_path, monkeypatch, capsys):
    launchers.imitate_old_driver(monkeypatch.setattr)
    assert Policy.load(BLIND).device.type == "cpu"
    [line] = capsys.readouterr().err.splitlines()
    assert CAUSE in line and REMEDY in line
    with pytest.raises(UsageError, match=REMEDY):
        Policy.load(BLIND, device="cuda:0")
    for command in (
        ("train", walks, "--recipe", "blind", "--gpus", 1, "--out", tmp_path / "run"),
        ("eval", BLIND, walks, "--gpus", 1, "--out", tmp_path / "p.parquet"),
        ("serve", BLIND, "--port", 0, "--device", "cuda"),
    ):
        [line] = model(*command, status=2).splitlines()
        assert CAUSE in line and REMEDY in line
    monkeypatch.setenv("LOCAL_RANK", "0")
    assert REMEDY in model("train", walks, "--recipe", "blind", "--out", tmp_path / "run", status=2)


@pytest.fixture
def card(monkeypatch):
    """Sets the compute capability that `train` finds. Its steps still run on the CPU."""

    def card(capability):
        monkeypatch.setattr(train, "check_gpus", lambda _: 1)
        monkeypatch.setattr(train, "join", lambda _: PartialState(cpu=True))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _=None: (capability, 0))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _=None: f"card {capability}")

    return card


@pytest.fixture
def command(walks, tmp_path):
    policy = {"backbone": str(tiny_qwen(tmp_path / "qwen")), "picture_size": [64, 32], "instruction": ""}
    policy |= {"max_rationale_tokens": 4}

    def command(recipe, out, **training):
        small = {"zero_stage": None, "batch_size": 1, "validations": 0, "loader_workers": 0}
        options = "--config", config(tmp_path, policy, **small, **training), "--steps", 1, "--resume"
        return "train", walks, "--recipe", recipe, *options, "--out", tmp_path / out

    return command


def precisions(folder):
    settings = Run(folder).info().settings
    return {settings.training.precision, settings.policy.frozen_precision}


@pytest.mark.parametrize("recipe", ["wildnav-inst", "wildnav-think"])
def test_the_4b_recipes_take_bf16_where_it_is_native_and_fp32_on_a_v100(card, command, walks, tmp_path, recipe):
    card(8)
    model(*command(recipe, "a100"))
    assert precisions(tmp_path / "a100") == {"bf16"}
    weights = Run(tmp_path / "a100").policy().parameters()
    assert {value.dtype for value in weights if not value.requires_grad} == {torch.bfloat16}
    card(7)
    model(*command(recipe, "v100"))
    model("train", walks, "--init", tmp_path / "a100", "--steps", 1, "--out", tmp_path / "tuned")
    assert precisions(tmp_path / "v100") == precisions(tmp_path / "tuned") == {"fp32"}
    assert "card 7 has no bf16" in model(*command(recipe, "asked", precision="bf16"), status=2)


def test_a_run_in_fp16_as_the_released_recipes_made_it_resumes_in_fp16(card, command, tmp_path):
    card(8)
    model(*command("wildnav-inst", "run", precision="fp16"))
    assert precisions(tmp_path / "run") == {"fp16"}
    assert "has finished its" in model(*command("wildnav-inst", "run"))
    assert "precision was fp16" in model(*command("wildnav-inst", "run", precision="bf16"), status=2)


def test_a_bf16_run_is_merged_in_fp32_and_stays_so(card, command, walks, tmp_path):
    card(8)
    model(*command("wildnav-inst", "run"))
    model("export", tmp_path / "run", "--out", tmp_path / "merged")
    model("train", walks, "--init", tmp_path / "merged", "--steps", 1, "--out", tmp_path / "tuned")
    assert precisions(tmp_path / "merged") == precisions(tmp_path / "tuned") == {"fp32"}
    on_cpu = Run(tmp_path / "run").policy_on(torch.device("cpu"))
    assert {value.dtype for value in on_cpu.parameters()} == {torch.float32}


def benchmark(*arguments):
    """Runs the paper's recipes through the real engine, under DeepSpeed."""
    command = [sys.executable, "-m", "benchmarks.v100", "--steps", "2", *arguments]
    result = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    [figures] = [json.loads(line) for line in result.stdout.splitlines() if line.startswith('{"device"')]
    assert figures["finite_steps"] and figures["finite_plans"]
    return figures


@pytest.mark.slow
def test_the_benchmark_runs_at_a_tiny_size():
    assert benchmark("--size", "tiny", "--recipe", "wildnav-think")["trained_per_s"] > 0


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("recipe", ["wildnav-inst", "wildnav-think"])
def test_the_full_size_steps_in_a_v100s_precision_within_32_gb(recipe):
    figures = benchmark("--recipe", recipe)
    assert figures["precision"] == "torch.float32"
    assert figures["parameters"] > 4e9
    assert figures["peak_gb"] <= 32
