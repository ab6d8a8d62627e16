"""An episode's error bar and confidence, from the confidence of its frames."""

from collections.abc import Sequence

import numpy as np

from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.reconstruct.trajectory import NINE_IN_TEN, confidence_of, relative_error_of
from wildnav_format.vocabulary import HISTORY_STEPS

SWAY_M = 0.1
"""A camera that stands still sways, so no step counts as shorter than this."""
CREEP_M = 0.02
"""On stopping or setting off, a camera may creep this far while it is taken to stand."""


def error_and_confidence(frames: Sequence[PosedFrame]) -> tuple[float, float]:
    """Of an episode's ten frames: a bound in metres on its waypoints' mean error, and its confidence.

    The confidence is that of the same error as a share of the distance, or of the history's if that is larger.
    """
    lengths_m = np.abs(np.diff([complex(frame.x, frame.y) for frame in frames]))
    stops_or_starts = np.diff(lengths_m < SWAY_M, prepend=False)
    lengths_m = np.maximum(lengths_m, SWAY_M)
    errors = relative_error_of(np.array([frame.confidence for frame in frames[1:]]))
    ahead, behind = slice(HISTORY_STEPS - 1, None), slice(HISTORY_STEPS - 2, None, -1)
    # Errors of scale last, so those of the steps add up on the way out from the present.
    errors_m = [np.cumsum((lengths_m * errors)[way]).mean() for way in (ahead, behind)]
    distances_m = [np.cumsum(lengths_m[way]).mean() for way in (ahead, behind)]
    creep_m = CREEP_M * np.cumsum(stops_or_starts[ahead]).mean()
    confidence = confidence_of(np.divide(errors_m, distances_m).max())
    return float(NINE_IN_TEN * np.hypot(errors_m[0], creep_m)), float(confidence)
