"""Take the camera's height from GPS, as metres over camera heights travelled, and check the video's clock by it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wildnav_data.reconstruct.motion import Break, Motion, ScaleReference
from wildnav_data.reconstruct.path_fit import Fit, GpsTrack, Piece, fit, pieces
from wildnav_data.reconstruct.series import stretches
from wildnav_data.reconstruct.trajectory import Height
from wildnav_data.telemetry.fixes import Fixes, Gps

GPS = "gps"
MAX_GROUND_ERROR = 0.3
MAX_MISFIT = 0.1
MAX_ERROR = 0.15
SHARED_ERROR = 0.02
"""What no length of track removes, such as the receiver's smoothing."""
SPEED_NOISE_S = 4
"""How long an error of the receiver's speed lasts."""
MAX_CLOCK_ERROR = 0.08
MIN_BEND = 0.2
"""Any straight walk fits any other. A path that bends this much fits few."""
DOUBT_BY_BENDS = (0.6, 0.25, 0.1)
"""The share of a log's disagreement with the video that counts as its error, by how many pieces bend. More prove it."""
CLOCK_SLACK_S, ZONE_STEP_S, MAX_ZONE_S = 180, 1800, 14 * 3600
RATES = np.exp(np.arange(-2.1, 2.8, 0.03))
"""Real seconds for each of the video's, from slow motion to a time-lapse."""


class GpsEvidence(NamedTuple):
    references: list[ScaleReference]
    wrong_clock: np.ndarray
    """The frames that do not play at the speed at which they were filmed."""


def gps_evidence(motion: Motion, clean: np.ndarray, gps: Gps, seen: Height | None) -> GpsEvidence:
    """From the `clean` frames. `seen` is the height without GPS, which is ignored where the two disagree."""
    usable = clean & (motion.breaks == Break.NONE) & (motion.still | (motion.ground_error < MAX_GROUND_ERROR))
    wrong_clock = np.zeros(len(motion.t), bool)
    if gps.embedded:
        wrong_clock = _off_clock(motion.t, gps.embedded)
        track = GpsTrack.of(gps.embedded)
        measured = (_synchronised(piece, track, gps.embedded) for piece in pieces(motion, usable & ~wrong_clock))
        references = [reference for reference in measured if reference]
        height = height_from_gps(references)
        if height and not (seen and seen.source != "assumed" and seen.contradicts(height)):
            return GpsEvidence(references, wrong_clock)
    references = []
    if gps.logged:
        track = GpsTrack.of(gps.logged)
        for take in stretches(~np.isin(motion.breaks, (Break.CUT, Break.DISSOLVE))):
            if own := pieces(motion[take], (usable & ~wrong_clock)[take]):
                found = _matched(own, track, gps.created_s, float(motion.t[-1]))
                wrong_clock[take] |= not found and _fits_another_rate(own, track, seen)
                bends = sum(piece.bend > MIN_BEND for piece in own)
                references += _held_against(seen, found, bends, float(motion.focal_error[take].mean()))
    return GpsEvidence(references, wrong_clock)


def height_from_gps(references: Sequence[ScaleReference]) -> Height | None:
    rows = [(math.log(each.camera_height_m), each.error) for each in references if each.category == GPS]
    if not rows:
        return None
    logs, errors = np.transpose(rows)
    weights = errors**-2 / (1 + ((logs - np.median(logs)) / (3 * errors)) ** 2)
    mean = weights @ logs / weights.sum()
    # Pieces that scatter more than their errors say are less sure than they say.
    scatter = max(1, weights @ (logs - mean) ** 2 / max(len(rows) - 1, 1))
    return Height(math.exp(mean), math.sqrt(SHARED_ERROR**2 + scatter / weights.sum()), "gps")


def _reference(piece: Piece, height_m: float, error: float) -> ScaleReference | None:
    t = float(piece.t[len(piece.t) // 2])
    return ScaleReference(t, GPS, float(height_m), float(error), 0.0) if error < MAX_ERROR else None


def _off_clock(t: np.ndarray, fixes: Fixes) -> np.ndarray:
    """By medians, since a receiver's clock jumps by some seconds when it first hears of the leap seconds."""
    timed = np.flatnonzero(np.isfinite(fixes.clock_s))
    timed = timed[np.unique(np.floor(fixes.t[timed] + 0.01), return_index=True)[1]]
    video_s, clock_s = fixes.t[timed], fixes.clock_s[timed]
    apart = min(4, len(timed) // 3)
    if not apart or clock_s[0] == clock_s[-1]:
        return np.zeros(len(t), bool)
    rates = (clock_s[apart:] - clock_s[:-apart]) / (video_s[apart:] - video_s[:-apart])
    rates = np.median(sliding_window_view(np.pad(rates, 6, "reflect"), 13), axis=1)
    is_off = (np.abs(rates - 1) > MAX_CLOCK_ERROR) & (rates > 0)
    return np.interp(t, (video_s[apart:] + video_s[:-apart]) / 2, is_off) > 0


def _synchronised(piece: Piece, track: GpsTrack, fixes: Fixes) -> ScaleReference | None:
    """By the speeds or the positions, whichever is surer. If they disagree, neither can be trusted."""
    height_m, misfit, error = (float(each[0]) for each in fit(piece, track, range(1)))
    if not (by_speed := _by_speed(piece, fixes)):
        return _reference(piece, height_m, error) if misfit < MAX_MISFIT else None
    if abs(math.log(by_speed.metres / height_m)) > 2.5 * math.hypot(by_speed.error, error):
        return None
    return _reference(piece, *((height_m, error) if error < by_speed.error else (by_speed.metres, by_speed.error)))


def _by_speed(piece: Piece, fixes: Fixes) -> Height | None:
    within = (fixes.t >= piece.t[0] + 0.5) & (fixes.t <= piece.t[-1] - 0.5) & np.isfinite(fixes.speed_mps)
    t, speed_mps = fixes.t[within], fixes.speed_mps[within]
    pace = np.abs(np.interp(t + 0.5, piece.t, piece.path) - np.interp(t - 0.5, piece.t, piece.path))
    # A speed is never negative, so at a standstill its noise would add up to distance.
    moving = pace > 0.5 * np.abs(piece.path - piece.path.mean()).max() / (piece.t[-1] - piece.t[0]) + 0.2
    t, speed_mps, pace = t[moving], speed_mps[moving], pace[moving]
    seconds, second = np.unique(np.floor(t), return_inverse=True)
    if len(seconds) < 5 or np.median(speed_mps) <= 0:
        return None
    height_m = speed_mps.sum() / pace.sum()
    misses = (speed_mps - height_m * pace) / speed_mps.mean()
    scatter = np.std(np.bincount(second, misses) / np.bincount(second))
    # Noise across the path raises a speed by about half its variance.
    error = math.hypot(scatter * math.sqrt(SPEED_NOISE_S / len(seconds)), np.var(misses), 0.005)
    return Height(float(height_m), error, "gps")


def _matched(own: list[Piece], track: GpsTrack, created_s: float | None, duration_s: float) -> list[ScaleReference]:
    """A log keeps its own time. The path's turns and stops say where the video lies in it, or else its date must."""
    lags_s, fits, misfit = _search(own, track)
    lag_s, logged_s = np.array(lags_s), len(track.position_m)
    bent = [each for piece, each in zip(own, fits, strict=True) if piece.bend > MIN_BEND]
    # A long log has a corner like any other somewhere.
    if not (len(bent) >= len(DOUBT_BY_BENDS) or (bent and logged_s < 2 * duration_s + 120)):
        is_stated = (np.abs(lag_s) <= 3) & (abs(logged_s - duration_s) <= 3)
        for late_s in () if created_s is None else (lag_s - created_s, lag_s + duration_s - created_s):
            off_s = np.abs(late_s - ZONE_STEP_S * np.round(late_s / ZONE_STEP_S))
            is_stated |= (off_s <= CLOCK_SLACK_S) & (np.abs(late_s) <= MAX_ZONE_S + CLOCK_SLACK_S)
        misfit[~is_stated] = MAX_MISFIT
    best, references = misfit.argmin(), []
    if misfit[best] < MAX_MISFIT and 2 * sum(each.misfit[best] < MAX_MISFIT for each in bent) >= len(bent):
        for piece, each in zip(own, fits, strict=True):
            if each.misfit[best] < MAX_MISFIT:
                # Any lag that fits about as well may be the true one.
                doubt = np.ptp(np.log(each.height_m[_about_best(misfit) & (each.misfit < MAX_MISFIT)])) / 3
                references.append(_reference(piece, each.height_m[best], math.hypot(each.error[best], doubt)))
    return [reference for reference in references if reference]


def _held_against(
    seen: Height | None, references: list[ScaleReference], bends: int, focal_error: float
) -> list[ScaleReference]:
    """A log may be of another walk, so it must agree with the video more closely than the camera's own GPS."""
    if not (seen and (height := height_from_gps(references))):
        return references
    gap = abs(math.log(height.metres / seen.metres))
    if gap > 2.5 * math.hypot(height.error, seen.error, 0 if seen.source == "gait" else focal_error):
        return []
    doubt = DOUBT_BY_BENDS[bends] * gap * math.sqrt(len(references)) if bends < len(DOUBT_BY_BENDS) else 0
    return [replace(each, error=math.hypot(each.error, doubt)) for each in references]


def _fits_another_rate(own: list[Piece], track: GpsTrack, seen: Height | None) -> bool:
    """Whether the path fits the log at a rate other than 1, and there has the height that the video shows."""
    bent = sorted((piece for piece in own if piece.bend > MIN_BEND), key=lambda piece: -piece.bend)[:4]
    if not bent or not seen:
        return False
    # At a rate at which the video is a small part of the log, it would fit somewhere by chance.
    rates = RATES[len(track.position_m) < 1.3 * RATES * (own[-1].t[-1] - own[0].t[0]) + 20 * len(bent) ** 2]
    if not len(rates):
        return False
    misfits, heights_m = np.zeros((2, len(rates)))
    for index, rate in enumerate(rates):
        _, fits, misfit = _search(bent, track, rate)
        misfits[index], heights_m[index] = misfit.min(), fits[0].height_m[misfit.argmin()]
    # A height from gait is itself wrong by the rate.
    gaps = np.abs(np.log(heights_m / seen.metres * (rates if seen.source == "gait" else 1)))
    fits_well = _about_best(misfits) & (misfits < 0.7 * MAX_MISFIT)
    is_other = np.abs(np.log(rates)) > 2 * MAX_CLOCK_ERROR
    return bool((fits_well & (gaps < 2 * seen.error)).any() and is_other[fits_well].all())


def _search(own: list[Piece], track: GpsTrack, rate: float = 1) -> tuple[range, list[Fit], np.ndarray]:
    """Every lag, each piece's fit, and the misfit of them all."""
    lags_s = range(-math.ceil(own[-1].t[-1] * rate), len(track.position_m))
    fits = [fit(piece, track, lags_s, rate) for piece in own]
    return lags_s, fits, MAX_MISFIT * np.mean([np.minimum(each.misfit / MAX_MISFIT, 1) for each in fits], axis=0)


def _about_best(misfits: np.ndarray) -> np.ndarray:
    return (misfits < MAX_MISFIT) & (misfits <= 1.3 * misfits.min() + 0.02)
