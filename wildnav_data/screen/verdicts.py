"""Gives every frame of a video its verdict, and turns what is left into paths in metres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from wildnav_data.perceive.scene import Scenes
from wildnav_data.reconstruct.motion import Break, ClipMotion, Motion, level_waits
from wildnav_data.reconstruct.series import stretches
from wildnav_data.reconstruct.shots import MAX_GAP_S
from wildnav_data.reconstruct.trajectory import Segment
from wildnav_data.screen.level_walk import level_walk_masks
from wildnav_data.screen.plausibility import speed_masks
from wildnav_data.screen.rules import STANDING_REACH_S, Masks, goes_nowhere, travel_masks
from wildnav_data.screen.seen import seen_in
from wildnav_data.screen.segments import ShotHeight, segment, shot_heights, with_gps
from wildnav_data.screen.settings import ScreenSettings
from wildnav_data.screen.spans import DUPLICATE, KEPT, REASONS, Span
from wildnav_data.telemetry.fixes import Gps
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS, Platform

# Frames carry indices into this list, so that the lowest is the verdict that takes precedence.
VERDICTS = [*REASONS, KEPT]
CLEAN = VERDICTS.index(KEPT)
BREAKS = {Break.LOST: "tracking_lost", Break.CUT: "cut", Break.DISSOLVE: "dissolve", Break.DAMAGED: "damaged"}
BREAKS |= {Break.GAP: "missing_frames", Break.UNPOSED: "bad_poses", Break.MISMATCH: "bad_poses"}
BREAKS |= {Break.ZOOM: "zoom", Break.STRETCHED: "stretched"}
MAX_FRAME_S = 0.5
"""How far before its first frame and after its last a video may still count as seen."""
MAX_USELESS_SHOT_S = HISTORY_STEPS + FUTURE_STEPS - 1 - 2 * MAX_FRAME_S
"""No episode fits into it, wherever the whole seconds fall."""


@dataclass(frozen=True, slots=True)
class _Screened:
    aspect: float
    motion: Motion
    verdicts: np.ndarray
    """For each frame, the verdict of the step that leads to it."""
    heights: list[ShotHeight]


def screen_video(
    clips: Sequence[ClipMotion],
    duration_s: float,
    platform: Platform,
    given_height_m: float | None,
    settings: ScreenSettings,
    dropped: Sequence[Span] = (),
    scenes: Scenes | None = None,
    gps: Gps | None = None,
) -> tuple[list[Segment], list[Span]]:
    """The spans that tile the video, and the segment of each one that is kept. Nothing in `dropped` is kept."""
    screened = _screen_frames(clips, platform, given_height_m, settings, dropped, scenes or {}, gps)
    t, verdicts = screened.motion.t, screened.verdicts
    if len(t) < 2:
        return [], [_dropped(0.0, duration_s, "too_short" if duration_s < 1 else "missing_frames")]
    segments, spans = [], []
    if t[0] > MAX_FRAME_S:
        spans.append(_dropped(0.0, float(t[0]), "missing_frames"))
    changes = [1, *(np.flatnonzero(np.diff(verdicts[1:])) + 2), len(t)]
    for first, end in pairwise(changes):
        start_s = spans[-1].end_s if spans else 0.0
        end_s = duration_s if end == len(t) and duration_s - t[-1] <= MAX_FRAME_S else float(t[end - 1])
        verdict = VERDICTS[verdicts[first]]
        if verdict == KEPT and math.ceil(end_s) - math.ceil(start_s) < HISTORY_STEPS + FUTURE_STEPS:
            verdict = "too_short"
        if verdict == KEPT:
            segments.append(segment(screened.motion, screened.aspect, screened.heights, slice(first, end)))
        spans.append(Span(start_s, end_s, KEPT) if verdict == KEPT else _dropped(start_s, end_s, verdict))
    if spans[-1].end_s < duration_s:
        spans.append(_dropped(spans[-1].end_s, duration_s, "missing_frames"))
    return segments, with_details(spans, dropped)


def useless_spans(
    t: np.ndarray, breaks: np.ndarray, still: np.ndarray, duration_s: float, max_wait_s: float
) -> list[Span]:
    """What `screen_video` is sure to drop, going only by each frame's break and by whether the camera stands."""
    spans = []

    def drop(first: int, last: int, verdict: str) -> None:
        start_s, end_s = float(t[first]) if first else 0.0, float(t[last]) if last < len(t) - 1 else duration_s
        spans.append(Span(start_s, end_s, verdict, "by the odometry, before any costly model"))

    # Tracking that was lost without detections may hold with them.
    for steps in stretches(np.isin(breaks[1:], (Break.NONE, Break.LOST))):
        first, last = steps.start, steps.stop
        if (stands := still[first + 1 : last + 1]).all():
            drop(first, last, "static_camera")
        elif t[last] - t[first] <= MAX_USELESS_SHOT_S:
            drop(first, last, "too_short")
        else:
            for wait in stretches(stands):
                # Near its ends, the walk on either side has a say.
                frames = np.arange(wait.start, wait.stop) + first + 1
                times = t[frames]
                inner = frames[np.minimum(times - times[0], times[-1] - times) > STANDING_REACH_S]
                if len(inner) and t[inner[-1]] - t[inner[0]] >= max_wait_s:
                    drop(inner[0], inner[-1], "static_camera")
    return spans


def _dropped(start_s: float, end_s: float, verdict: str) -> Span:
    return Span(start_s, end_s, verdict, REASONS[verdict].meaning)


def _screen_frames(
    clips: Sequence[ClipMotion],
    platform: Platform,
    given_m: float | None,
    settings: ScreenSettings,
    dropped: Sequence[Span],
    scenes: Scenes,
    gps: Gps | None,
) -> _Screened:
    motion = Motion.join([clip.motion for clip in clips])
    motion.breaks[1:][np.diff(motion.t) > MAX_GAP_S] = Break.GAP  # no clip sees both ends of a long gap
    references = [reference for clip in clips for reference in clip.scale_references]
    shots = [slice(max(run.start - 1, 0), run.stop) for run in stretches(motion.breaks == Break.NONE)]
    for shot in shots:
        level_waits(motion[shot])
    # People on the ground vouch for a camera that glides only where the scene model cannot be asked.
    reference_times = np.sort([] if scenes else [reference.t for reference in references])

    def level_walk(shot: Motion) -> Masks:
        first, end = np.searchsorted(reference_times, shot.t[[0, -1]])
        has_scale = given_m is not None or bool(shot.metres_given.any() or end > first)
        return level_walk_masks(shot, platform, settings, seen_in(shot, clips[0].aspect, scenes), has_scale)

    verdicts = _content_verdicts(motion, [(shot, level_walk(motion[shot])) for shot in shots], settings, dropped)
    wrong_clock = np.zeros(len(motion.t), bool)
    if gps and (gps.embedded or gps.logged) and len(motion.t):
        references, wrong_clock = with_gps(motion, references, verdicts == CLEAN, platform, given_m, gps)
    # Only what passed may say how high the camera is: a drone shot or a staircase would mislead.
    clean = (verdicts == CLEAN) & ~wrong_clock
    heights = shot_heights(motion, references, shots, clean, platform, given_m)
    for measured in heights:
        shot = measured.frames
        _mark(verdicts[shot], {"unreliable": clean[shot] & measured.is_refuted})
        _mark(verdicts[shot], speed_masks(motion[shot], platform, measured))
    # It is why a time-lapse seems to cut, to lose track or to ride.
    verdicts[wrong_clock & (verdicts > VERDICTS.index("missing_frames"))] = VERDICTS.index("wrong_clock")
    return _Screened(clips[0].aspect, motion, verdicts, heights)


def _content_verdicts(
    motion: Motion, shots: list[tuple[slice, Masks]], settings: ScreenSettings, dropped: Sequence[Span]
) -> np.ndarray:
    """Each frame's verdict, by the rules that need no camera height."""
    verdicts = np.full(len(motion.t), CLEAN)
    for kind, verdict in BREAKS.items():
        verdicts[motion.breaks == kind] = VERDICTS.index(verdict)
    for shot, masks in shots:
        _mark(verdicts[shot], travel_masks(motion[shot], settings))
        _mark(verdicts[shot], masks)
    for interval in dropped:
        verdicts[steps_within(motion.t, interval)] = VERDICTS.index(interval.verdict)
    # A camera that never travels has no way to look away from, and without travel its pitch is only a guess.
    unaimed = np.isin(verdicts, (CLEAN, VERDICTS.index("looking_away")))
    for stretch in [*stretches(verdicts == CLEAN), *stretches(unaimed)]:
        if goes_nowhere(motion[stretch]):
            verdicts[stretch] = VERDICTS.index("static_camera")
    return verdicts


def steps_within(t: np.ndarray, interval: Span) -> slice:
    """The frames whose step, from the frame before, overlaps the interval."""
    return slice(int(np.searchsorted(t, interval.start_s, "right")), int(np.searchsorted(t, interval.end_s)) + 1)


def _mark(verdicts: np.ndarray, masks: Masks) -> None:
    for verdict, frames in masks.items():
        verdicts[frames] = np.minimum(verdicts[frames], VERDICTS.index(verdict))


def with_details(spans: list[Span], intervals: Sequence[Span]) -> list[Span]:
    """Adds to each span the detail of the interval, dropped before reconstruction, that caused it."""
    spans = [
        part for span in spans for part in (_by_original(span, intervals) if span.verdict == DUPLICATE else [span])
    ]
    starts, ends = np.array([(span.start_s, span.end_s) for span in spans]).T
    result = list(spans)
    for interval in intervals:
        for index in range(np.searchsorted(ends, interval.start_s, "right"), np.searchsorted(starts, interval.end_s)):
            if (span := spans[index]).verdict == interval.verdict != DUPLICATE:
                result[index] = replace(span, detail=f"{span.detail} ({interval.detail})")
    return result


def _by_original(span: Span, intervals: Sequence[Span]) -> list[Span]:
    """Splits a duplicate span so that each of several originals in a row has its own."""
    own = {each for each in intervals if each.verdict == DUPLICATE}
    duplicates = sorted((r for r in own if r.start_s < span.end_s and r.end_s > span.start_s), key=lambda r: r.start_s)
    edges = [span.start_s, *(duplicate.start_s for duplicate in duplicates[1:]), span.end_s]
    return [Span(edges[at], edges[at + 1], DUPLICATE, duplicate.detail) for at, duplicate in enumerate(duplicates)] or [
        span
    ]
