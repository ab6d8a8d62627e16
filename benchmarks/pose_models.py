"""Speed and memory of Pi3X and LoGeR on a GPU, at full size with random weights.

WILDNAV_PI3=CHECKOUT [WILDNAV_LOGER=CHECKOUT] python -m benchmarks.pose_models
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from tests.reconstruct.learned.upstream import CHECKOUTS, random_checkpoints
from wildnav_data.perceive.devices import half_precision
from wildnav_data.reconstruct import pose_models
from wildnav_data.reconstruct.settings import LearnedSettings
from wildnav_data.reconstruct.stitching import Windows, image_size

VIDEO_S = 60


def report(backend: str, precision: torch.dtype, settings: LearnedSettings) -> None:
    width, height = image_size(16 / 9, settings.pixels)
    images = np.random.default_rng(0).integers(0, 256, (round(VIDEO_S * settings.rate_hz), height, width, 3), np.uint8)
    windows = Windows(pose_models.load_model(backend, settings, "auto"), getattr(settings, backend).window)
    with patch.object(pose_models, "half_precision", return_value=precision):
        list(windows.over(images))  # LoGeR compiles on first use
        torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        size = max(len(window) for _, window in windows.over(images))
    speed, peak_gb = VIDEO_S / (time.perf_counter() - start), torch.cuda.max_memory_allocated() / 1e9
    print(f"{backend} in {precision}: {speed:.1f} x real time, {peak_gb:.1f} GB, window {size}")


if __name__ == "__main__":
    if not torch.cuda.is_available() or not CHECKOUTS["pi3x"]:
        sys.exit("This needs an NVIDIA GPU, and a checkout of yyfz/Pi3 in WILDNAV_PI3.")
    with tempfile.TemporaryDirectory() as folder:
        settings = random_checkpoints(Path(folder))
        print(torch.cuda.get_device_name())
        runs = [("pi3x", torch.float16)]
        if half_precision(torch.device("cuda")) == torch.bfloat16:
            runs += [(backend, torch.bfloat16) for backend in filter(CHECKOUTS.get, CHECKOUTS)]
        for backend, precision in runs:
            report(backend, precision, settings)
            torch.cuda.empty_cache()
