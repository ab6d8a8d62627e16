"""The paper's recipes through the real engine, under DeepSpeed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch


def benchmark(*arguments):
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
