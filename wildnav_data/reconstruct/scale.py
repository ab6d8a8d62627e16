"""Estimate the camera's height, which turns camera heights into metres, from people, cars, gait, GPS or poses."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wildnav_data.perceive.vocabulary import URBAN
from wildnav_data.reconstruct.gait import height_from_gait
from wildnav_data.reconstruct.gps import height_from_gps
from wildnav_data.reconstruct.motion import Motion, ScaleReference
from wildnav_data.reconstruct.series import typical
from wildnav_data.reconstruct.trajectory import Height, ScaleSource
from wildnav_data.video.manifest import CAMERA_HEIGHT_RANGE_M
from wildnav_format.camera import Camera
from wildnav_format.errors import SourceError
from wildnav_format.objects import EDGE, PERSON, Detection
from wildnav_format.vocabulary import PLATFORMS, Platform

CAR = "car"
WIDTH_OVER_HEIGHT = {PERSON: (0.18, 0.65), CAR: (0.9, 3.2)}
"""Outside these a person is seated or partly hidden, and a car is partly hidden."""
HORIZON_ERROR_RAD = math.radians(0.6)
BANK_ERROR_RAD = math.radians(3)
"""Ground beside the path may be a verge, a kerb or a driveway."""
FOOT_LEAD = 0.17
"""In camera heights."""
STRIDE_STOOP = 0.015
SIZE_ERROR = 0.07

USUAL_HEIGHT_ERROR = 0.18
DISTANCE_CUES = ("gait", "gps")
ERRORS_WORTH = 3
"""How many cues' disagreement it takes to outweigh their stated errors."""
KERB_M = 0.12
MODEL_ERROR = 0.08
"""Assumed: Pi3X's authors call its scale approximate, and give no figure."""
POPULATION_ERROR = 0.025
"""What no number of references removes: how tall people are in this city, and how the detector draws its boxes."""
ODD_SIDE = {PERSON: 1, CAR: -1}
"""Which way the odd ones mislead, and are discounted sooner: children and the half-hidden are short, vans tall."""
DETECTIONS_PER_OBJECT = 3
SCATTER_PRIOR = 2 * DETECTIONS_PER_OBJECT
"""It takes this many references before their own scatter counts for as much as the expected one."""
SHARED_ANGLE_ERROR_RAD = math.radians(0.5)


def find_scale_references(t: float, detections: list[Detection], camera: Camera) -> list[ScaleReference]:
    """People and cars as scale references: on level ground, the horizon cuts each at the camera's height."""
    references = []
    for found in detections:
        left, top, right, bottom = found.box
        if found.category not in WIDTH_OVER_HEIGHT or min(left, top, 1 - right, 1 - bottom) < EDGE:
            continue
        narrowest, widest = WIDTH_OVER_HEIGHT[found.category]
        ends = camera.directions(np.array([[(left + right) / 2, top], [(left + right) / 2, bottom]]))
        head, foot = ends[:, 2] / np.hypot(ends[:, 0], ends[:, 1])
        aside = ends[1, 1] / np.hypot(ends[1, 0], ends[1, 1])
        if foot < -0.05 and narrowest < (right - left) * camera.lens.aspect / (bottom - top) < widest:
            # A walker's box ends at the nearer foot, and a stride lowers the head.
            lead, stoop = (FOOT_LEAD, STRIDE_STOOP) if found.category == PERSON else (0, 0)
            height_m = URBAN[found.category].typical_height_m * (1 - stoop) / (1 - head / foot + head * lead)
            error = math.hypot(SIZE_ERROR, HORIZON_ERROR_RAD / foot, BANK_ERROR_RAD * aside / foot)
            # Someone far below, as from a bridge, stands on other ground.
            if 0 < height_m < CAMERA_HEIGHT_RANGE_M[1]:
                references.append(ScaleReference(t, found.category, float(height_m), error, float(-1 / foot)))
    return references


def estimate_height(motion: Motion, references: Sequence[ScaleReference], platform: Platform) -> Height | None:
    """Poses in metres decide it, unless they are a model's and a surer cue is GPS or clearly says otherwise."""
    posed, seen = _from_poses(motion), _from_cues(motion, references, platform)
    if posed and seen and seen.error < posed.error and (seen.source == "gps" or seen.contradicts(posed)):
        return seen
    return posed or seen


def _from_cues(motion: Motion, references: Sequence[ScaleReference], platform: Platform) -> Height | None:
    """From these frames and references, and the platform's usual height if it has one."""
    cues = [height_from_people(references)]
    if platform == "drive":
        # People stand a kerb above the road. Cars stand on it, which makes them no references for a walker.
        cues = [
            cues[0] and replace(cues[0], metres=cues[0].metres + KERB_M),
            _from_references(references, CAR, "model"),
        ]
    if platform == "walk":
        cues.append(height_from_gait(motion))
    cues.append(height_from_gps(references))
    if usual := PLATFORMS[platform].usual_height_m:
        cues.append(Height(usual, USUAL_HEIGHT_ERROR, "assumed"))
    return _pool([cue for cue in cues if cue]) if any(cues) else None


def height_without_gait(references: Sequence[ScaleReference], used: Height) -> Height:
    """A walker's camera height from the cues that a wrong clock leaves as they are."""
    if used.source in ("given", "model"):
        return used
    usual = Height(PLATFORMS["walk"].usual_height_m or 0, USUAL_HEIGHT_ERROR, "assumed")
    return _pool([cue for cue in (height_from_people(references), usual) if cue])


def _pool(cues: list[Height]) -> Height:
    """The mean by precision of the cues that agree with the best. Any that disagree widen its error."""
    best = min(cues, key=lambda cue: cue.error)
    # Unusual mounts are common, so the usual height has no say against a good measurement.
    cues = [cue for cue in cues if cue.source != "assumed" or best.error > 0.1]
    logs, agrees = np.log([cue.metres for cue in cues]), np.array([not cue.contradicts(best) for cue in cues])
    weights = agrees * np.array([cue.error**-2 for cue in cues])
    log_height = np.average(logs, weights=weights)
    gaps = np.abs(logs - log_height)
    # The cues' errors are themselves estimates, as in Student's t.
    error = math.sqrt((ERRORS_WORTH + weights @ gaps**2) / (ERRORS_WORTH + agrees.sum() - 1) / weights.sum())
    # From one and a half standard deviations to three, it becomes as likely that the best cue is the wrong one.
    doubts = np.interp([best.deviations_from(cue) for cue in cues], (1.5, 3), (0, 0.5))
    error = max(error, (doubts * gaps).max())
    if best.source == "assumed":
        error = max(error, best.error)
    distance_share = np.average([cue.source in DISTANCE_CUES for cue in cues], weights=weights)
    return Height(math.exp(log_height), error, best.source, float(distance_share))


def video_height(
    motion: Motion, references: Sequence[ScaleReference], platform: Platform, given_m: float | None
) -> Height:
    measured, seen = estimate_height(motion, references, platform), _from_cues(motion, references, platform)
    if measured and measured.source == "given":
        _check_given_metres(measured, Height(given_m, 0.0, "given") if given_m else seen)
        return measured
    if given_m is None:
        if measured is None:
            raise SourceError(
                "a robot has no usual camera height, and the video shows too few people to measure it by. "
                "Give it with --camera-height, or in the manifest's camera_height_m"
            )
        return measured
    given = Height(given_m, 0.0, "given")
    if seen and refutes(seen, given, motion):
        cue = "cars" if seen.source == "model" else seen.source
        raise SourceError(
            f"its camera height was given as {given_m:g} m, but its {cue} put it at about {seen.metres:.2f} m. "
            "The height is in metres above the ground; correct it, or leave it out to have it measured"
            + (". A video that was sped up or slowed down has the same effect" if seen.source == "gait" else "")
        )
    return given


def refutes(seen: Height, given: Height, motion: Motion) -> bool:
    if seen.source in DISTANCE_CUES:
        # A distance says as much about the focal length as about the height.
        seen = replace(seen, error=math.hypot(seen.error, motion.focal_error.mean()))
    return seen.source != "assumed" and seen.contradicts(given)


def shot_height(own: Height | None, video: Height) -> Height:
    """After a cut the camera may be held elsewhere. A doubt too slight to act on still costs confidence."""
    if own is None or own.source == "assumed" or video.source == "given":
        return video
    gap = abs(math.log(own.metres / video.metres))
    return own if gap > 1.5 * own.error else replace(video, error=math.hypot(video.error, gap))


def _check_given_metres(posed: Height, other: Height | None) -> None:
    low, high = CAMERA_HEIGHT_RANGE_M
    if (other and other.contradicts(posed)) or not low <= posed.metres <= high:
        expected = f", where about {other.metres:.2f} m is expected" if other else ""
        raise SourceError(
            f"its poses are said to be in metres, but they put the camera {posed.metres:.3g} m above the ground"
            f"{expected}. Set poses_metric to no, or, if they are right, give that height as camera_height_m"
        )


def _from_poses(motion: Motion) -> Height | None:
    known = (motion.height_m > 0) & ~motion.still & (motion.ground_error < 1)
    if not known.any():
        return None
    if motion.metres_given.any():
        return Height(float(np.median(motion.height_m[known])), 0.0, "given")
    return Height(math.exp(typical(np.log(motion.height_m[known]))), MODEL_ERROR, "model")


def height_from_people(references: Sequence[ScaleReference]) -> Height | None:
    return _from_references(references, PERSON, "pedestrians")


def _from_references(references: Sequence[ScaleReference], category: str, source: ScaleSource) -> Height | None:
    rows = [(math.log(r.camera_height_m), r.error, r.distance) for r in references if r.category == category]
    if len(rows) < DETECTIONS_PER_OBJECT:
        return None
    logs, errors, distances = np.transpose(rows)
    # A horizon that is slightly off, or boxes drawn loosely, shift all references alike, in proportion to distance.
    design = np.stack([np.ones(len(rows)), distances])
    fitted = np.array([np.median(logs), 0])
    for _ in range(10):
        misses = (logs - fitted @ design) / errors
        weights = (
            1
            / (1 + (misses / np.where(misses * ODD_SIDE[category] > 0, 1.3, 2.5)) ** 2) ** 2
            / errors**2
            / DETECTIONS_PER_OBJECT
        )
        covariance = np.linalg.inv(design * weights @ design.T + np.diag([1e-9, SHARED_ANGLE_ERROR_RAD**-2]))
        fitted = covariance @ (design * weights) @ logs
    # The references' errors are those of an ordinary street. Their scatter shows how this one compares.
    scatter = np.median(np.abs(misses)) / 0.6745
    variance = covariance[0, 0] * (len(rows) * scatter**2 + SCATTER_PRIOR) / (len(rows) + SCATTER_PRIOR)
    return Height(math.exp(fitted[0]), math.sqrt(POPULATION_ERROR**2 + variance), source)
