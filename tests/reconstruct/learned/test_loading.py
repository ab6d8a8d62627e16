from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import save_file

from wildnav_data.perceive import devices
from wildnav_data.pipeline import runner
from wildnav_data.reconstruct import pose_models
from wildnav_data.reconstruct.pose_models import checkpoint_path, load_weights
from wildnav_data.reconstruct.settings import LearnedSettings
from wildnav_format.errors import UsageError

STATE = {"weight": torch.full((1, 2), 3.0), "bias": torch.ones(1)}


def test_a_trainers_checkpoint_loads(tmp_path):
    state = {f"module.{name}": value for name, value in (STATE | {"spare.bias": torch.ones(1)}).items()}
    torch.save({"model_state_dict": state, "epoch": 3}, tmp_path / "latest.pt")
    load_weights(network := torch.nn.Linear(2, 1), tmp_path / "latest.pt", unused=("spare.",))
    assert network(torch.ones(2)).item() == 7


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"weight": STATE["weight"]}, "1 missing, such as bias"),
        (STATE | {"bias": torch.ones(2)}, "1 of another shape"),
        (STATE | {"memory.gate": torch.ones(1)}, "1 unknown"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, state, message):
    save_file(state, tmp_path / "model.safetensors")
    with pytest.raises(UsageError, match=message):
        load_weights(torch.nn.Linear(2, 1), tmp_path / "model.safetensors")


def test_pickled_code_is_not_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(STATE | {"arguments": Touches()}, tmp_path / "latest.pt")
    with pytest.raises(UsageError, match="could run code"):
        load_weights(torch.nn.Linear(2, 1), tmp_path / "latest.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("name", "save"), [("a.pt", torch.save), ("a.safetensors", save_file)])
def test_a_missing_or_truncated_checkpoint_is_named(tmp_path, name, save):
    with pytest.raises(UsageError, match="does not exist"):
        checkpoint_path(str(path := tmp_path / name), "")
    save(STATE, path)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(UsageError, match="download it again"):
        load_weights(torch.nn.Linear(2, 1), path)


def pretend(monkeypatch, cards=1, capability=8, free_gb=40, has_kernels=True):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name="Card"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (capability, 0))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free_gb * 1e9, 80e9))
    monkeypatch.setattr(torch, "ones", Mock(side_effect=None if has_kernels else RuntimeError("no kernel image")))


@pytest.mark.parametrize(("capability", "precision"), [(7, torch.float16), (8, torch.bfloat16)])
def test_a_v100_runs_pi3x_in_fp16(monkeypatch, capability, precision):
    pretend(monkeypatch, capability=capability)
    assert devices.half_precision(devices.usable_device("auto", "pi3x")) == precision


def test_an_old_driver_means_the_cpu_unless_a_gpu_was_asked_for(monkeypatch):
    pretend(monkeypatch)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    too_old = RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update it.\nMore")
    monkeypatch.setattr(torch.cuda, "get_device_properties", Mock(side_effect=too_old))
    assert devices.usable_device("auto", "pi3x") == torch.device("cpu")
    (line,) = runner._check_gpu().splitlines()
    assert "too old (found version 12040)" in line and "driver 580" in line and "Using the CPU" in line
    with pytest.raises(UsageError, match="driver 580"):
        devices.usable_device("cuda", "pi3x")


@pytest.mark.parametrize(
    ("backend", "name", "machine", "message"),
    [
        ("pi3x", "auto", {"cards": 0}, "needs an NVIDIA GPU"),
        ("pi3x", "cuda:1", {}, "finds no cuda:1"),
        ("pi3x", "auto", {"capability": 7, "has_kernels": False}, "install torch==2.10.0"),
        ("pi3x", "auto", {"free_gb": 4}, "has 4.0 GB free"),
        ("loger", "auto", {"capability": 7}, "bfloat16"),
        ("pi3x", "auto", {}, "does not hold the module pi3.models.pi3x. Clone"),
    ],
)
def test_what_cannot_run_is_refused_before_any_download(monkeypatch, tmp_path, backend, name, machine, message):
    pretend(monkeypatch, **machine)
    monkeypatch.setattr(pose_models, "checkpoint_path", lambda *_: pytest.fail("it began a download"))
    with pytest.raises(UsageError, match=message):
        pose_models.load_model(backend, LearnedSettings(pi3x={"checkout": str(tmp_path)}), name)
