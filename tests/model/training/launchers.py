"""Ways to run the command in a process of its own: python -m tests.model.training.launchers FUNCTION ARGUMENT..."""

import json
import os
import sys
import warnings
from functools import cache, partial
from pathlib import Path
from unittest import mock

import torch

from wildnav_model.cli import commands
from wildnav_model.devices import launch

TOO_OLD = (
    "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver by downloading "
    "and installing a new version from the URL: http://www.nvidia.com/Download/index.aspx"
)


def run(arguments):
    if status := commands(arguments, standalone_mode=False):
        sys.exit(status)


def run_in(precision, arguments):
    os.environ["DS_ACCELERATOR"] = "cpu"
    from deepspeed.accelerator import get_accelerator

    get_accelerator().is_fp16_supported = lambda: True
    with mock.patch("wildnav_model.training.engine.precision_on", return_value=getattr(torch, precision)):
        run(arguments)


def imitate_old_driver(patch=setattr):
    """NVML counts a GPU, and CUDA fails."""

    def start():
        raise RuntimeError(TOO_OLD)

    @cache
    def count():
        warnings.warn(f"CUDA initialization: {TOO_OLD}", stacklevel=2)
        return 0

    patch(torch.version, "cuda", "13.0")
    patch(torch.cuda, "device_count", lambda: 1)
    patch(torch.cuda, "_lazy_init", start)
    if hasattr(torch._C, "_cuda_getDeviceCount"):
        patch(torch._C, "_cuda_getDeviceCount", count)


def two_ranks(*arguments):
    """In two ranks on the CPU, started as `--gpus 2` starts them on GPUs."""
    launch(partial(run, list(arguments)), 2, gpus=0)


def run_noting_opens(log, arguments):
    opened = []
    sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
    run(arguments)
    Path(f"{log}{os.environ['RANK']}").write_text(json.dumps(opened))


def two_ranks_noting_opens(log, *arguments):
    """The same. Each rank lists the files that it opened in `log` followed by its number."""
    launch(partial(run_noting_opens, log, list(arguments)), 2, gpus=0)


def in_16_bits(precision, *arguments):
    """In one rank on the CPU, in fp16 or bf16 as on a GPU."""
    launch(partial(run_in, precision, list(arguments)), 1, gpus=0)


def in_turn(*arguments):
    """Once for each --out, in one process, since starting one costs more than the training."""
    outs = [argument for argument in arguments if argument.startswith("--out=")]
    for out in outs:
        run([*(argument for argument in arguments if argument not in outs), out])


def old_driver(commands):
    """Several commands, given as JSON, on a machine whose driver is too old for torch."""
    imitate_old_driver()
    for arguments in json.loads(commands):
        run(arguments)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
