"""Labels that are more likely wrong than hard. The judgement never looks at a prediction."""

import numpy as np

from wildnav_data.episodes.geometry import THRESHOLDS
from wildnav_data.longtail.columns import Coded, as_complex
from wildnav_data.longtail.corpus import Corpus
from wildnav_format.platforms import PLATFORMS

REASONS = ["too_fast", "speed_jump", "zigzag", "low_confidence", "teacher"]
TRUSTED = -1
MIN_CONFIDENCE = 0.25
"""An expected error of 30% of the path. A good path at an assumed camera height has 0.4."""
TOP_SPEED_MARGIN = 1.5
MAX_CHANGE_MPS = {"walk": 1.75, "robot": 2.5, "drive": 10.0}
"""Between the speeds of two successive seconds: more than stopping dead from a brisk walk, or emergency braking."""
SPIKE_SHARE = 0.6
"""Of that change, where it is undone a second later, as when the tracker slips once."""
REVERSAL_DEG = 120


def suspect_labels(corpus: Corpus) -> Coded:
    """The first reason that applies to each episode, or TRUSTED."""
    faults = motion_faults(corpus.history, corpus.future, corpus.platform)
    doubts = [*faults, corpus.pose_confidence < MIN_CONFIDENCE]
    return Coded(REASONS, np.select(doubts, list(range(len(doubts))), TRUSTED))


def motion_faults(history: np.ndarray, ahead: np.ndarray, platform: Coded) -> list[np.ndarray]:
    """Which paths are too fast, jump in speed, or zigzag, as no carrier can."""
    steps = np.diff(np.hstack([as_complex(history), as_complex(ahead)]))
    speeds_mps = np.abs(steps)
    top_mps = platform.map(lambda name: TOP_SPEED_MARGIN * PLATFORMS[name].top_speed_mps)
    most_mps = platform.map(MAX_CHANGE_MPS.get)
    changes_mps = np.diff(speeds_mps)
    spikes_mps = np.minimum(changes_mps[:, :-1], -changes_mps[:, 1:])
    moves = speeds_mps > platform.map(lambda name: THRESHOLDS[name].in_place_m)[:, None]
    turns_deg = np.abs(np.angle(steps[:, 1:] * steps[:, :-1].conj(), deg=True))
    reverses = (turns_deg > REVERSAL_DEG) & moves[:, 1:] & moves[:, :-1]
    return [
        speeds_mps.max(axis=1) > top_mps,
        (np.abs(changes_mps).max(axis=1) > most_mps) | (spikes_mps.max(axis=1) > SPIKE_SHARE * most_mps),
        (reverses[:, 1:] & reverses[:, :-1]).any(axis=1),
    ]
