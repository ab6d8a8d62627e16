"""An episode's error bar and confidence, from the confidence of its frames."""

from collections.abc import Sequence

import numpy as np

from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.reconstruct.confidence import confidence_of, relative_error_of
from wildnav_format.vocabulary import HISTORY_STEPS

NINE_IN_TEN = 1.645
"""Standard deviations."""
SWAY_M = 0.05
"""How far a camera may move in a second without going anywhere. It gives a standstill an error too."""


def error_and_confidence(frames: Sequence[PosedFrame]) -> tuple[float, float]:
    """Of an episode's ten frames: a bound in metres on its waypoints' mean error, and its confidence.

    The confidence is that of the same error as a share of the distance, or of the history's if that is larger.
    """
    lengths_m = np.abs(np.diff([complex(frame.x, frame.y) for frame in frames])) + SWAY_M
    errors_m = lengths_m * relative_error_of(np.array([frame.confidence for frame in frames[1:]]))
    # Errors of scale last, so those of the steps add up on the way out from the present.
    steps, now = np.stack([errors_m, lengths_m]), HISTORY_STEPS - 1
    (ahead_m, future_m), (behind_m, history_m) = (
        np.cumsum(way, axis=1).mean(axis=1) for way in (steps[:, now:], steps[:, now - 1 :: -1])
    )
    return float(NINE_IN_TEN * ahead_m), float(confidence_of(max(ahead_m / future_m, behind_m / history_m)))
