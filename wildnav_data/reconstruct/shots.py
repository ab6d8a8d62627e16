"""Split a clip into runs of frames that tracks connect, and say what broke each."""

from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np

from wildnav_data.reconstruct.motion import Break
from wildnav_data.reconstruct.tracks import Tracks

MAX_GAP_S = 0.6
MIN_LINKS = 20
SAME_SCENE = 0.5
"""The correlation of two thumbnails above which they show one scene."""
DISSOLVE_REACHES_S = (0.2, 0.4, 0.8, 1.4)
MAGNIFICATIONS = np.exp(np.arange(0, 1.42, 0.04))
MAGNIFICATION_RANGE = (1.3, 3.6)
"""Less could be a few frames that were lost from a walk. The tracks survive such a switch, and tell it.
More leaves so few pixels to compare that anything matches."""
MAX_SWITCH_S = 1.0
"""How long tracking may be lost while the camera changes lenses."""
SAME_VIEW = 0.87
"""The correlation above which a thumbnail is the middle of another. Any two streets look alike at some scale."""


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


def find_switches(tracks: Tracks, breaks: np.ndarray) -> Iterator[tuple[int, int, float]]:
    """The last frame through one lens, the first through another, and how much larger the view then is."""
    seen = np.bincount(tracks.first_frame, minlength=len(breaks)).cumsum()
    ended = np.bincount(tracks.last_frame, minlength=len(breaks))
    lost = (ended / np.maximum(seen - ended.cumsum() + ended, 1))[:-1]
    around = np.pad(lost, 1, constant_values=1)
    # A switch need not break the tracks, but it loses many more than the steps on either side.
    jolts = np.flatnonzero((lost > np.maximum(around[:-2], around[2:]) + 0.15) & (breaks[1:] == Break.NONE))
    gaps = [(before[-1], after.start) for before, after in pairwise(runs_between(breaks))]
    for last, first in gaps + [(int(frame), int(frame) + 1) for frame in jolts]:
        is_brief = tracks.t[first] - tracks.t[last] < MAX_SWITCH_S
        if is_brief and (factor := _magnification(tracks.thumbnails[last], tracks.thumbnails[first])):
            yield last, first, factor


def _magnification(before: np.ndarray, after: np.ndarray) -> float | None:
    """How much larger one view is in the second thumbnail, if they show it through different lenses."""
    narrower, wider = _magnified_likeness(before, after), _magnified_likeness(after, before)
    likeness, factors = np.append(narrower, wider), np.append(MAGNIFICATIONS, 1 / MAGNIFICATIONS)
    best = likeness.argmax()
    # A blurred wall resembles itself at every scale, so the best one has to stand out.
    is_clear = likeness[best] > SAME_VIEW and 1 - likeness[best] < (1 - narrower[0]) / 4
    low, high = MAGNIFICATION_RANGE
    return float(factors[best]) if is_clear and low < max(factors[best], 1 / factors[best]) < high else None


def _magnified_likeness(wide: np.ndarray, narrow: np.ndarray) -> np.ndarray:
    """For each of `MAGNIFICATIONS`, the best correlation of `narrow` with a part of `wide` near its middle."""
    height, width = wide.shape
    middle, likeness = np.array([width - 1, height - 1]) / 2, []
    shifts = np.stack(np.meshgrid(*[np.arange(-1.5, 1.6, 0.5)] * 2), axis=-1).reshape(-1, 2)
    for factor in MAGNIFICATIONS:
        warps = [np.column_stack([factor * np.eye(2), middle - factor * (middle + shift)]) for shift in shifts]
        parts = [cv2.warpAffine(wide, warp, (width, height), borderMode=cv2.BORDER_REPLICATE) for warp in warps]
        # The narrow view has detail that the wide one lacks.
        blurred = cv2.GaussianBlur(narrow, (0, 0), factor / 2)
        likeness.append((_descriptors(np.array(parts)) @ _descriptors(blurred[None])[0]).max())
    return np.array(likeness)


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
