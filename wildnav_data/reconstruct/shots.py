"""Split a clip into runs of frames that tracks connect, and say what broke each."""

from itertools import pairwise

import numpy as np

from wildnav_data.reconstruct.motion import Break
from wildnav_data.reconstruct.tracks import Tracks

MAX_GAP_S = 0.6
MIN_LINKS = 20
SAME_SCENE = 0.5
"""The correlation of two thumbnails above which they show one scene."""
DISSOLVE_REACHES_S = (0.2, 0.4, 0.8, 1.4)


def find_breaks(tracks: Tracks, weights: np.ndarray) -> np.ndarray:
    """Per frame, what parts it from the frame before."""
    count, real = len(tracks.t), weights > 0
    breaks = np.zeros(count, np.uint8)
    if count < 2:
        return breaks + np.uint8(Break.LOST)
    begun = np.bincount(tracks.first_frame[real], minlength=count)
    ended = np.bincount(tracks.last_frame[real], minlength=count)
    links = np.cumsum(begun - ended)[:-1]
    survival = links / np.maximum(links + ended[:-1], 1)
    descriptors = _descriptors(tracks.thumbnails)
    alike = (descriptors[1:] * descriptors[:-1]).sum(1)
    breaks[1:][(links < MIN_LINKS) | (survival < 0.15)] = Break.LOST
    # Some patches of any image resemble some of any other, so a cut is not told by the tracks alone.
    breaks[1:][(alike < SAME_SCENE) & (survival < 0.35) & (begun[1:] > MIN_LINKS)] = Break.CUT
    breaks[_dissolving(tracks, descriptors)] = Break.DISSOLVE
    breaks[1:][np.diff(tracks.t) > MAX_GAP_S] = Break.GAP
    breaks[1:][tracks.damaged[1:] | tracks.damaged[:-1]] = Break.DAMAGED
    breaks[0] = Break.LOST
    return breaks


def runs_between(breaks: np.ndarray) -> list[range]:
    edges = [*np.flatnonzero(breaks), len(breaks)]
    return [range(start, stop) for start, stop in pairwise(edges) if stop - start > 3]


def _descriptors(thumbnails: np.ndarray) -> np.ndarray:
    """Unit vectors of the thumbnails' detail. Each row's mean is left out, as all streets have sky above ground."""
    detail = thumbnails - thumbnails.mean(axis=2, keepdims=True)
    detail = detail.reshape(len(detail), -1)
    return detail / (np.linalg.norm(detail, axis=1, keepdims=True) + 1e-6)


def _dissolving(tracks: Tracks, descriptors: np.ndarray) -> np.ndarray:
    """Frames that are a blend of two different scenes on either side. A pan passes through no such blend."""
    t, dissolving = tracks.t, np.zeros(len(tracks.t), bool)
    for reach_s in DISSOLVE_REACHES_S:
        before, after = np.searchsorted(t, t - reach_s - 0.01), np.searchsorted(t, t + reach_s + 0.01) - 1
        ends = (descriptors[before] * descriptors[after]).sum(1)
        to_before, to_after = (descriptors * descriptors[before]).sum(1), (descriptors * descriptors[after]).sum(1)
        explained = (to_before**2 + to_after**2 - 2 * ends * to_before * to_after) / (1 - ends**2 + 1e-6)
        gain = explained - np.maximum(to_before, to_after) ** 2
        # Half of each of two unrelated images has half their detail.
        washed_out = tracks.detail < 0.62 * (tracks.detail[before] + tracks.detail[after]) / 2
        blended = np.flatnonzero((ends < SAME_SCENE) & (explained > 0.5) & (gain > 0.12) & washed_out)
        for frame in blended[np.argsort(-gain[blended])]:
            within = slice(before[frame] + 1, after[frame] + 1)
            survivors = len(tracks.spanning(before[frame], after[frame]))
            if survivors < 0.12 * len(tracks.spanning(frame, frame)) and not dissolving[within].any():
                dissolving[within] = True
    return dissolving
