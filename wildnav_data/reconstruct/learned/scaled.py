"""Metres for a model that has none, from one that has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wildnav_data.reconstruct.learned.window import Model, Window
from wildnav_data.reconstruct.numerics.series import typical

PROBE_FRAMES = 8
PROBE_EVERY = 32


@dataclass(frozen=True, slots=True)
class Scaled:
    """`metric` sees a few short stretches of the window, and its depths set the scale of the whole."""

    shape: Model
    metric: Model

    def __call__(self, pictures: Sequence[np.ndarray]) -> Window:
        window, log_scales = self.shape(pictures), []
        for start in range(0, max(len(pictures) - PROBE_FRAMES, 0) + 1, PROBE_EVERY):
            probe = slice(start, start + PROBE_FRAMES)
            if len(ratios := self.metric(pictures[probe]).log_depth_ratios(window[probe])):
                log_scales.append(np.median(ratios))
        scale = np.exp(typical(np.array(log_scales))) if log_scales else np.nan
        return window.moved(scale, np.eye(3), np.zeros(3))
