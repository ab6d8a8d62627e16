"""Frames into one tensor."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import torch
from torch import Tensor


def stacked(frames: Iterator[np.ndarray], count: int) -> Tensor:
    """Each is copied as it comes, so its memory serves the next. Gathering them first costs as much as decoding."""
    first = next(frames)
    stack = np.empty((count, *first.shape), first.dtype)
    for place, frame in zip(stack, chain([first], frames), strict=True):
        place[:] = frame
    return torch.from_numpy(stack)
