"""The command in one rank on the CPU, in fp16 or bf16 as on a GPU."""

import os
import sys
from functools import partial
from unittest import mock

import torch

from tests.model.training.two_ranks import run
from wildnav_model.devices import launch


def run_in(precision, arguments):
    os.environ["DS_ACCELERATOR"] = "cpu"
    from deepspeed.accelerator import get_accelerator

    get_accelerator().is_fp16_supported = lambda: True
    with mock.patch("wildnav_model.training.engine.precision_on", return_value=getattr(torch, precision)):
        run(arguments)


if __name__ == "__main__":
    launch(partial(run_in, sys.argv[1], sys.argv[2:]), 1, gpus=0)
