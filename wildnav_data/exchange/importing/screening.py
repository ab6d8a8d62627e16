"""Gives each second of a recording its verdict, from the camera's path alone. A second lasts until the next."""

import math
from collections.abc import Collection, Iterable
from itertools import groupby

import numpy as np
from scipy.ndimage import median_filter

from wildnav_data.episodes.cutting import EPISODE_STEPS
from wildnav_data.episodes.geometry import THRESHOLDS
from wildnav_data.episodes.scenarios import scenarios_detail
from wildnav_data.exchange.importing.recording import CameraPath, Survey
from wildnav_data.reconstruct.series import stretches
from wildnav_data.reconstruct.trajectory import Segment, confidence_of
from wildnav_data.screen.rules import MAX_PITCH_DEG
from wildnav_data.screen.settings import ScreenSettings
from wildnav_data.screen.spans import KEPT, REASONS, Span
from wildnav_data.video.images import MAX_IMAGE_OFFSET_S
from wildnav_format.vocabulary import PLATFORMS, Platform

Rule = tuple[str, str, np.ndarray]
"""A verdict, its detail (empty for the usual one), and a mask of the seconds that it applies to."""

GAP_S = (0.5, 1.5)
"""Poses may be half as far apart again as usual, within these bounds."""
JUMP_TICK_S = 0.1
"""Jumps are looked for at no higher rate than this, since filters spread one over several poses."""
JUMP_M, JUMP_RAD = 0.15, 0.25
STAMP_JITTER_S = 0.05
LEVER_M = 0.5
"""A camera this far from the axis that its platform turns on is swung sideways without going anywhere."""
BACKWARD_DEG = 120
LASTING_S = 2


def screen(
    survey: Survey,
    decoded: Collection[int],
    platform: Platform,
    settings: ScreenSettings,
    duplicates: Iterable[Span] = (),
) -> tuple[list[Segment], list[Span]]:
    """The spans that tile the recording, and the segment of each one that is kept."""
    seconds = np.arange(math.ceil(survey.duration_s))
    poses = _at(survey.path, seconds)
    has_key = np.isin(seconds, list(survey.keys))
    rules: list[Rule] = [
        *((span.verdict, span.detail, (span.start_s <= seconds) & (seconds < span.end_s)) for span in duplicates),
        ("damaged", "", has_key & ~np.isin(seconds, list(decoded))),
        ("missing_frames", f"no picture lies within {MAX_IMAGE_OFFSET_S} s of the second", ~has_key),
        ("bad_poses", "there are no poses here, or they are too far apart", _unposed(survey.path, seconds)),
        ("bad_poses", "the pose jumps, as when odometry is reset or corrected", _jumps(survey.path, seconds, platform)),
        *_motion_rules(poses, platform, settings),
    ]
    verdicts = [(KEPT, "")] * len(seconds)
    for verdict, detail, mask in reversed(rules):
        for second in np.flatnonzero(mask):
            verdicts[second] = verdict, detail
    segments, spans = [], []
    for (verdict, detail), run in groupby(range(len(seconds)), verdicts.__getitem__):
        own = np.array(list(run))
        if verdict == KEPT:
            segment = _segment(_at(survey.path, own), survey)
            if len(own) < EPISODE_STEPS:
                verdict = "too_short"
            elif np.hypot(segment.x, segment.y).max() < THRESHOLDS[platform].in_place_m:
                verdict = "static_camera"
            else:
                segments.append(segment)
        if verdict != KEPT:
            detail = detail or REASONS[verdict].meaning
        elif survey.scenarios is not None:
            detail = scenarios_detail({second: survey.scenarios[second] for second in own.tolist()})
        spans.append(Span(float(own[0]), min(float(own[-1] + 1), survey.duration_s), verdict, detail))
    return segments, spans


def longest_gap_s(t: np.ndarray) -> float:
    """The longest gap across which poses at these times may be interpolated."""
    return float(np.clip(1.5 * np.median(np.diff(t)), *GAP_S))


def _at(path: CameraPath, seconds: np.ndarray) -> CameraPath:
    values = path.x, path.y, path.z, path.yaw, path.pitch_rad, path.roll_rad
    return CameraPath(seconds.astype(float), *(np.interp(seconds, path.t, value) for value in values))


def _segment(poses: CameraPath, survey: Survey) -> Segment:
    moved = (poses.x - poses.x[0] + 1j * (poses.y - poses.y[0])) * np.exp(-1j * poses.yaw[0])
    attitude = poses.yaw - poses.yaw[0], poses.pitch_rad, poses.roll_rad
    confidence = confidence_of(np.full(len(moved), survey.pose_error))
    return Segment(poses.t, moved.real, moved.imag, *attitude, confidence, survey.lens, survey.camera_height_m, "given")


def _touched(seconds: np.ndarray, starts_s: np.ndarray, ends_s: np.ndarray) -> np.ndarray:
    """The seconds that overlap any of the intervals."""
    return np.searchsorted(np.sort(starts_s), seconds + 1 - 1e-6) > np.searchsorted(np.sort(ends_s), seconds + 1e-6)


def _unposed(path: CameraPath, seconds: np.ndarray) -> np.ndarray:
    gaps = np.diff(path.t) > longest_gap_s(path.t)
    outside = (seconds < path.t[0] - 1e-3) | (seconds > path.t[-1] + 1e-3)
    return outside | _touched(seconds, path.t[:-1][gaps], path.t[1:][gaps])


def _jumps(path: CameraPath, seconds: np.ndarray, platform: Platform) -> np.ndarray:
    """The seconds in which a step is far from the median of the steps around it."""
    ticks = np.union1d(np.unique((path.t + 1e-6) // JUMP_TICK_S, return_index=True)[1], [len(path.t) - 1])
    t = path.t[ticks]
    step_s, steps = np.diff(t), np.diff([path.x[ticks], path.y[ticks], path.yaw[ticks]])
    usual = median_filter(steps / step_s, size=(1, 5), mode="mirror")
    off_x, off_y, off_yaw = steps - usual * step_s
    # The longer the step, the more of it can be honest braking or steering.
    slack_m = STAMP_JITTER_S * np.hypot(*usual[:2]) + 0.1 * PLATFORMS[platform].top_acceleration_mps2 * step_s**2
    jumps = (np.hypot(off_x, off_y) > JUMP_M + slack_m) | (np.abs(off_yaw) > JUMP_RAD + step_s**2)
    # A tracker that is lost repeats its last pose until it jumps to the right one. That was no wait.
    for frozen in stretches(np.abs(steps).sum(axis=0) == 0):
        jumps[frozen] |= jumps[frozen.stop : frozen.stop + 1].any()
    return _touched(seconds, t[:-1][jumps], t[1:][jumps])


def _motion_rules(poses: CameraPath, platform: Platform, settings: ScreenSettings) -> list[Rule]:
    step, rise_m, turn_rad = (
        np.diff(values, append=values[-1]) for values in (poses.x + 1j * poses.y, poses.z, poses.yaw)
    )
    standing_mps, speed_mps = THRESHOLDS[platform].standing_mps, np.abs(step)
    travels = speed_mps > standing_mps + LEVER_M * np.abs(turn_rad)
    aside_deg = travels * np.degrees(np.abs(np.angle(step * np.exp(-1j * (poses.yaw + turn_rad / 2)))))
    pitch_deg = np.degrees(poses.pitch_rad)
    tilted = (pitch_deg < MAX_PITCH_DEG[0]) | (pitch_deg > MAX_PITCH_DEG[1]) | (np.abs(poses.roll_rad) > np.pi / 4)
    steep = np.abs(rise_m) > np.maximum(speed_mps * math.tan(math.radians(settings.max_slope_deg)), standing_mps)
    return [
        ("static_camera", "", _lasting(speed_mps < standing_mps, settings.max_wait_s)),
        ("backward", "", aside_deg > BACKWARD_DEG),
        ("looking_away", "", _lasting(aside_deg > settings.max_look_aside_deg, LASTING_S)),
        ("stairs", "the path climbs or falls too steeply", _lasting(steep, LASTING_S)),
        ("looking_away", "the camera is on its side, or looks at the sky or straight down", tilted),
        ("wrong_motion", "", speed_mps > PLATFORMS[platform].top_speed_mps),
    ]


def _lasting(mask: np.ndarray, min_s: float) -> np.ndarray:
    lasting = np.zeros_like(mask)
    for stretch in stretches(mask):
        lasting[stretch] = stretch.stop - stretch.start >= min_s
    return lasting
