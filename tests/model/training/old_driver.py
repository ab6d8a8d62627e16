"""Commands, given as JSON, on a machine whose driver is too old for torch: NVML counts a GPU, and CUDA fails."""

import json
import sys
import warnings
from functools import cache

import torch

from tests.model.training.two_ranks import run

TOO_OLD = (
    "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver by downloading "
    "and installing a new version from the URL: http://www.nvidia.com/Download/index.aspx"
)


def imitate(patch=setattr):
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


if __name__ == "__main__":
    imitate()
    for arguments in json.loads(sys.argv[1]):
        run(arguments)
