"""The command in two ranks on the CPU, started as `--gpus 2` starts them on GPUs."""

import sys
from functools import partial

from wildnav_model.cli import commands
from wildnav_model.devices import launch


def run(arguments):
    if status := commands(arguments, standalone_mode=False):
        sys.exit(status)


if __name__ == "__main__":
    launch(partial(run, sys.argv[1:]), 2, gpus=0)
