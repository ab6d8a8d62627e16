"""From a lead to the whole interval that repeats an original, or to nothing."""

from dataclasses import dataclass, replace

import numpy as np

from wildnav_data.dedup.alignment import FRAME_S, Alignment, agreement, refined
from wildnav_data.dedup.glimpses import Glimpses
from wildnav_data.dedup.index import Lead
from wildnav_data.dedup.keys import KEY_S
from wildnav_data.dedup.viewpoint import disparity, is_same_viewpoint

WINDOW = 10
"""Seconds that are aligned together."""
LONGEST_LAPSE = 2
"""A flash, or a caption that appears, spoils this many steps from one second to the next."""
LONGEST_GAP_S = 10
"""In an original's seconds. A match ends at a longer one, where the video may show footage of its own."""
LEAST_LIVELY_STEPS = 4
MOST_WINDOWS = 15
STRETCHES_TRIED = np.arange(89, 114) / 100


@dataclass(frozen=True, slots=True)
class Match:
    """Seconds of an original that look like the video."""

    t: np.ndarray
    offsets_s: np.ndarray
    is_copy: bool


def follow(lead: Lead, video: Glimpses, original: Glimpses) -> Match | None:
    """`original` is the part of it that may be named. None if it differs from the video at the lead itself."""
    original = _unbroken_part(original, lead.second)
    start = int(np.searchsorted(original.t, lead.second - 0.5))
    keyed = original[start : start + KEY_S + 1]
    if len(keyed.t) < KEY_S:
        return None
    alignment = refined(Alignment(lead.offset_s, lead.second, lead.stretch, lead.mirrored), video, keyed, rounds=6)
    if agreement(alignment, video, keyed)[0].mean() < 0.5:
        return None
    alignment = _at_best_speed(alignment, video, original[max(start - WINDOW, 0) : start + KEY_S + WINDOW])
    offsets_s, lively = alignment.offsets_s(original.t), np.zeros(len(original.t), bool)
    ahead, alignment = _extend(alignment, video, original[start:], offsets_s[start:], lively[start:])
    end = start + ahead
    # Back from within the match, so that the first window has something to hold on to.
    turn = slice(min(end - 1, start + KEY_S), None, -1)
    alignment = replace(alignment, offset_s=float(offsets_s[turn.start]), anchor_s=original.t[turn.start])
    behind, alignment = _extend(alignment, video, original[turn], offsets_s[turn], lively[turn])
    matched = slice(turn.start + 1 - behind, end)
    is_copy = _is_copy(alignment, video, original[matched], offsets_s[matched], lively[matched])
    return Match(original.t[matched], offsets_s[matched], is_copy)


def _at_best_speed(alignment: Alignment, video: Glimpses, around: Glimpses) -> Alignment:
    """The three seconds of a key say too little of it."""
    tried = [replace(alignment, stretch=stretch) for stretch in STRETCHES_TRIED]
    agreeing = np.array([agreement(each, video, around)[0].sum() for each in tried])
    best = STRETCHES_TRIED[agreeing == agreeing.max()]
    return replace(alignment, stretch=1.0 if 1 in best else float(np.median(best)))


def _unbroken_part(original: Glimpses, second: int) -> Glimpses:
    starts = np.flatnonzero(np.diff(original.t) > LONGEST_GAP_S) + 1
    part = np.searchsorted(original.t[starts], second + 0.5)
    return original[slice(*np.concatenate([[0], starts, [len(original.t)]])[part : part + 2])]


def _extend(
    alignment: Alignment, video: Glimpses, original: Glimpses, offsets_s: np.ndarray, lively: np.ndarray
) -> tuple[int, Alignment]:
    """How many seconds agree from the first on. Fills in their offsets, and which of them are evidence."""
    count = 1
    while count < len(original.t):
        window = original[count - 1 : count + WINDOW - 1]
        agrees, changes = agreement(alignment, video, window)
        t = (window.t + alignment.offsets_s(window.t))[1:]
        steps = np.flatnonzero(agrees & (video.t[0] - FRAME_S <= t) & (t < video.t[-1] + FRAME_S))
        steps = steps[np.logical_and.accumulate(np.diff(steps, prepend=-1) <= LONGEST_LAPSE + 1)]
        if not len(steps):
            break
        lively[count + steps] |= changes[steps]
        before, count = count, count + int(steps[-1]) + 1
        if changes[steps].sum() >= KEY_S:
            alignment = refined(alignment, video, original[max(count - WINDOW, 0) : count], rounds=2)
        offsets_s[before:count] = alignment.offsets_s(original.t[before:count])
    return count, alignment


def _is_copy(
    alignment: Alignment, video: Glimpses, original: Glimpses, offsets_s: np.ndarray, lively: np.ndarray
) -> bool:
    """Waits and darkness are part of a copy, but no evidence for one."""
    evidence = np.flatnonzero(lively)
    if len(evidence) < LEAST_LIVELY_STEPS or len(original.t) <= LEAST_LIVELY_STEPS + 1:
        return False
    windows = np.array_split(np.union1d(evidence, max(evidence[0] - 1, 0)), max(1, round(len(evidence) / WINDOW)))
    samples = []
    for seconds in windows[:: len(windows) // MOST_WINDOWS + 1]:
        behind_s = offsets_s[seconds] - alignment.offsets_s(original.t[seconds])
        start = replace(alignment, offset_s=alignment.offset_s + float(np.median(behind_s)))
        samples.append(disparity(refined(start, video, original[seconds], rounds=4), video, original[seconds]))
    return is_same_viewpoint(samples)
