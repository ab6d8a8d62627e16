"""Pools what each run says about the lens into one lens per video, or per shot where it changes."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wildnav_data.reconstruct.solution import LensBelief, LensEvidence
from wildnav_format.camera import Lens
from wildnav_format.errors import SourceError

# Phones, gimbal cameras and action cameras, from about 50 to 110 degrees across a 16:9 image.
USUAL_LENS = LensBelief(np.array([math.log(1.15), 0, 0, 0]), np.diag(np.array([0.25, 0.1, 0.02, 0.02]) ** -2))
LENS_BOUNDS = np.array([[math.log(0.35), -0.5, -0.2, -0.2], [math.log(4), 0.15, 0.2, 0.2]])
MIN_FOCAL_ERROR = 0.015
CLEAR_DIFFERENCE = 0.2
"""How far two log focal lengths must differ, beyond three times their error, to be different lenses."""


@dataclass(frozen=True, slots=True)
class ShotLens:
    start_s: float
    lens: Lens
    focal_error: float


@dataclass(frozen=True, slots=True)
class Calibration:
    shots: list[ShotLens]

    def at(self, t: float) -> ShotLens:
        return self.shots[max(bisect_right(self.shots, t, key=lambda shot: shot.start_s) - 1, 0)]


def calibrate(evidence: Sequence[LensEvidence], aspect: float, given_fov_deg: float | None) -> Calibration:
    shots = _shots(evidence)
    # The longest shots found the groups, so that the video's main camera comes first.
    groups: list[list[LensEvidence]] = []
    beliefs: list[LensBelief] = []
    membership = {}
    for shot in sorted(shots, key=lambda shot: shot[0].start_s - shot[-1].end_s):
        own = _pool(shot)
        index = next((i for i, belief in enumerate(beliefs) if not _differ(own, belief)), len(groups))
        if index == len(groups):
            groups.append([])
            beliefs.append(own)
        groups[index] += shot
        if _focal_error(beliefs[index]) > 0.03:
            beliefs[index] = _pool(groups[index])
        membership[shot[0].start_s] = index
    lenses = [_lens(_pool(group), aspect, given_fov_deg, main=not index) for index, group in enumerate(groups or [[]])]
    return Calibration(
        [ShotLens(start_s, *lenses[index]) for start_s, index in sorted((membership or {0.0: 0}).items())]
    )


def _shots(evidence: Sequence[LensEvidence]) -> list[list[LensEvidence]]:
    """Runs of neighbouring clips that overlap are one shot."""
    shots: list[list[LensEvidence]] = []
    end_s = -math.inf
    for run in sorted(evidence, key=lambda run: run.start_s):
        if run.start_s > end_s:
            shots.append([])
        shots[-1].append(run)
        end_s = max(end_s, run.end_s)
    return shots


def _pool(runs: Sequence[LensEvidence]) -> LensBelief:
    """The sum of the evidence, with runs that disagree with the rest discounted."""
    information = np.array([run.information for run in runs]).reshape(-1, 4, 4)
    pull = np.array([run.pull for run in runs]).reshape(-1, 4)
    spread = np.linalg.inv(information + USUAL_LENS.information)
    weights = np.ones(len(runs))
    for _ in range(6):
        total = USUAL_LENS.information + np.tensordot(weights, information, 1)
        mean = np.linalg.solve(total, USUAL_LENS.information @ USUAL_LENS.mean + weights @ pull)
        strain = pull - information @ mean
        weights = 1 / (1 + np.einsum("ni,nij,nj->n", strain, spread, strain) / 16)
    return LensBelief(mean, total)


def _focal_error(belief: LensBelief) -> float:
    return max(math.sqrt(np.linalg.inv(belief.information)[0, 0]), MIN_FOCAL_ERROR)


def _differ(a: LensBelief, b: LensBelief) -> bool:
    return bool(abs(a.mean[0] - b.mean[0]) > max(CLEAR_DIFFERENCE, 3 * math.hypot(_focal_error(a), _focal_error(b))))


def _lens(belief: LensBelief, aspect: float, given_fov_deg: float | None, main: bool) -> tuple[Lens, float]:
    measured = Lens.from_parameters(aspect, np.clip(belief.mean, *LENS_BOUNDS))
    if given_fov_deg is None:
        return measured, _focal_error(belief)
    gap = math.log(Lens.from_fov(aspect, given_fov_deg, measured.distortion).focal / measured.focal)
    if abs(gap) <= max(CLEAR_DIFFERENCE, 3 * _focal_error(belief)):
        # The other parameters follow the focal length as far as the evidence ties them to it.
        ties = np.linalg.solve(belief.information[1:, 1:], belief.information[1:, 0])
        parameters = measured.parameters
        for _ in range(4):
            parameters[0] = math.log(Lens.from_fov(aspect, given_fov_deg, parameters[1]).focal)
            parameters[1:] = np.clip(belief.mean[1:] - ties * (parameters[0] - belief.mean[0]), *LENS_BOUNDS[:, 1:])
        return Lens.from_parameters(aspect, parameters), 0.0
    if not main:
        return measured, _focal_error(belief)
    raise SourceError(
        f"its field of view was given as {given_fov_deg:g}°, but the video shows about {measured.fov_deg:.0f}°. "
        "The angle is horizontal, across the image as displayed (so narrower in portrait); correct it, or leave it "
        "out to have it measured"
    )
