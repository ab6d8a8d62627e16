"""Pools what each run says about the lens into one lens per video, or per shot where it changes."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wildnav_data.reconstruct.lens_shape import ANY_CENTRE, Shape, ShapeBelief, judge_shape
from wildnav_data.reconstruct.solution import LensBelief, LensChange, LensEvidence, Zoom
from wildnav_format.camera import Lens
from wildnav_format.errors import SourceError

# Phones, gimbal cameras and action cameras, from about 50 to 110 degrees across a 16:9 image.
USUAL_LENS = LensBelief(np.array([math.log(1.15), 0, 0, 0]), np.diag(np.array([0.25, 0.1, 0.02, 0.02]) ** -2))
OFF_CENTRE_LENS = LensBelief(USUAL_LENS.mean, np.diag(np.array([0.35, 0.1, ANY_CENTRE, ANY_CENTRE]) ** -2))
LENS_BOUNDS = np.array([[math.log(0.35), -0.5, -0.9, -0.9], [math.log(6), 0.15, 0.9, 0.9]])
MIN_FOCAL_ERROR = 0.015
CLEAR_DIFFERENCE = 0.2
"""How far two log focal lengths must differ, beyond three times their error, to be different lenses."""
USUAL_WANDER = 0.02
"""How far the log focal length of a fixed lens seems to stray."""
OTHER_LENS_ODDS = 0.1
"""That a shot has another lens than the one it is pooled with, before its own evidence is heard."""
CLEAR_WANDER, UNSEEN_FACTOR = 0.05, 3
"""More wander than this is a zoom too faint to be cut out, of which the fit sees only a part."""
UNSEEN_ZOOM_ERROR, MAX_UNSEEN_ZOOM, MAX_UNSEEN_S = 0.25, 0.5, 15
"""The error beside a zoom, and how much of one can go unseen."""


@dataclass(frozen=True, slots=True)
class ShotLens:
    start_s: float
    lens: Lens
    focal_error: float
    """What doubt about the lens adds to the path's error, as a share of its length."""
    is_stretched: bool = False
    wander: float = 0.0
    zooms: tuple[Zoom, ...] = ()
    """All of the video's, since one may reach into the next clip."""

    def zoom_error(self, t: np.ndarray) -> np.ndarray:
        """A zoom shows only where the view suits, so it may be larger than it seems, and go on beyond its ends."""
        error = np.full(len(t), np.clip(UNSEEN_FACTOR * (self.wander - CLEAR_WANDER), 0, UNSEEN_ZOOM_ERROR))
        for zoom in self.zooms:
            gap_s = np.abs(t - np.clip(t, zoom.start_s, zoom.end_s))
            reach_s = min(MAX_UNSEEN_ZOOM / zoom.rate_per_s, MAX_UNSEEN_S)
            error = np.maximum(error, UNSEEN_ZOOM_ERROR * np.exp(-((gap_s / reach_s) ** 2)))
        return error


@dataclass(frozen=True, slots=True)
class Calibration:
    shots: list[ShotLens]

    def at(self, t: float) -> ShotLens:
        return self.shots[max(bisect_right(self.shots, t, key=lambda shot: shot.start_s) - 1, 0)]


Shot = list[LensEvidence]
Take = list[Shot]
"""Shots that only zooms part, so that their focal lengths are in known ratios. Most takes are one shot."""


def calibrate(evidence: Sequence[LensEvidence], aspect: float, given_fov_deg: float | None) -> Calibration:
    takes = _takes(_shots(evidence or [LensEvidence(0, 0, np.zeros((4, 4)), np.zeros(4))]))
    # One shot stands for its take, with all of the take's evidence.
    leads = [_lead(take, aspect, given_fov_deg) for take in takes]
    heard = [_heard_by(take, lead) for take, lead in zip(takes, leads, strict=True)]
    # After a zoom of unknown size, the lens is none that the video has had.
    apart = {index for index, take in enumerate(takes) if any(run.change for run in take[0])}
    lenses = []
    for rank, group in enumerate(_groups(heard, apart)):
        runs = [run for index in group for run in heard[index]]
        belief, shape = _pool(runs), _shape(runs)
        lens, error = _lens(belief, aspect, given_fov_deg, main=not rank)
        for index in group:
            doubt = _borrowing_error(_pool(heard[index]), lens) if error and index != group[0] else 0.0
            lenses += _take_lenses(takes[index], leads[index], lens, math.hypot(error, doubt), shape)
    zooms = tuple(dict.fromkeys(zoom for run in evidence for zoom in run.zooms))
    return Calibration([replace(shot, zooms=zooms) for shot in sorted(lenses, key=lambda shot: shot.start_s)])


def _shots(evidence: Sequence[LensEvidence]) -> list[Shot]:
    """Runs of neighbouring clips that overlap are one shot, unless either clip saw the lens change between them."""
    changes_s = sorted(run.start_s for run in evidence if run.change)
    shots: list[Shot] = []
    end_s, epoch = -math.inf, -1
    for own, run in sorted(
        ((bisect_right(changes_s, (run.start_s + run.end_s) / 2), run) for run in evidence),
        key=lambda pair: (pair[0], pair[1].start_s),
    ):
        if run.start_s > end_s or own != epoch:
            shots.append([])
        shots[-1].append(run)
        end_s, epoch = max(run.end_s for run in shots[-1]), own
    return shots


def _link(shot: Shot) -> LensChange | None:
    """The best measure of the zoom that leads to the shot."""
    changes = [run.change for run in shot if run.change and math.isfinite(run.change.error)]
    return min(changes, key=lambda change: change.error, default=None)


def _takes(shots: list[Shot]) -> list[Take]:
    takes: list[Take] = []
    for shot in shots:
        if not takes or not _link(shot):
            takes.append([])
        takes[-1].append(shot)
    return takes


def _zoom(take: Take, start: int, end: int) -> LensChange:
    """From one shot of a take to another."""
    links = [link for shot in take[min(start, end) + 1 : max(start, end) + 1] if (link := _link(shot))]
    zoom, error = sum(link.zoom for link in links), math.hypot(*(link.error for link in links))
    return LensChange(zoom if end > start else -zoom, error)


def _seconds(runs: Sequence[LensEvidence]) -> float:
    return sum(run.end_s - run.start_s for run in runs)


def _lead(take: Take, aspect: float, given_fov_deg: float | None) -> int:
    """The longest shot, or the longest that a given angle may be meant for."""
    by_length = sorted(range(len(take)), key=lambda index: -_seconds(take[index]))
    if given_fov_deg is None or len(take) == 1:
        return by_length[0]
    return next((at for at in by_length if _allows(_pool(_heard_by(take, at)), aspect, given_fov_deg)), by_length[0])


def _heard_by(take: Take, lead: int) -> list[LensEvidence]:
    """All the take's evidence, as evidence about one shot. Of the other shots, only the focal length carries over."""
    runs = list(take[lead])
    for index, shot in enumerate(take):
        if index != lead:
            own, zoom = _pool(shot), _zoom(take, index, lead)
            # The prior is taken out again, or each shot would count it once more.
            usual, total = USUAL_LENS.information[0, 0], _focal_error(own) ** -2
            information = max(total - usual, 1e-6)
            favoured = USUAL_LENS.mean[0] + (own.mean[0] - USUAL_LENS.mean[0]) * total / max(information, 1)
            carried = _focal_evidence(favoured + zoom.zoom, math.hypot(information**-0.5, zoom.error))
            runs.append(replace(carried, end_s=_seconds(shot)))
    return runs


def _focal_evidence(log_focal: float, error: float) -> LensEvidence:
    information = np.diag([error**-2, 0, 0, 0])
    return LensEvidence(0, 0, information, information[0] * log_focal)


def _groups(takes: list[list[LensEvidence]], apart: set[int]) -> list[list[int]]:
    """The takes that share a lens. The longest found the groups, so that the video's main camera comes first."""
    groups: list[list[int]] = []
    beliefs: dict[int, LensBelief] = {}
    shapes: dict[int, Shape] = {}
    for index in sorted(range(len(takes)), key=lambda index: -_seconds(takes[index])):
        own, shape = _pool(takes[index]), _shape(takes[index]).kind
        alike = (at for at in beliefs if not _differ(own, beliefs[at]) and shape in (shapes[at], Shape.USUAL))
        if index in apart:
            groups.append([index])
        elif (at := next(alike, None)) is None:
            beliefs[len(groups)], shapes[len(groups)] = own, shape
            groups.append([index])
        else:
            groups[at].append(index)
            if _focal_error(beliefs[at]) > 0.03:
                beliefs[at] = _pool([run for member in groups[at] for run in takes[member]])
    return groups


def _take_lenses(take: Take, lead: int, lens: Lens, error: float, shape: ShapeBelief) -> list[ShotLens]:
    """A lens for each run of a take, given that of its leading shot."""
    lenses = []
    for index, shot in enumerate(take):
        own, own_error, own_shape = lens, error, shape
        if index != lead:
            zoom = _zoom(take, lead, index)
            carried = _focal_evidence(lens.parameters[0] + zoom.zoom, math.hypot(error, zoom.error))
            own, own_error = _lens(_pool([*shot, carried]), lens.aspect, None, main=False)
            own_shape = _shape(shot)
        is_stretched = Shape.STRETCHED in (shape.kind, own_shape.kind)
        # Whoever gives the angle vouches for an ordinary lens, unless the video says otherwise.
        shape_error = own_shape.error if own_error or own_shape.kind is not Shape.USUAL else 0.0
        for run in shot:
            focal_error = math.hypot(own_error, shape_error, max(run.wander - USUAL_WANDER, 0))
            lenses.append(ShotLens(run.start_s, own, focal_error, is_stretched, run.wander))
    return lenses


def _borrowing_error(own: LensBelief, lens: Lens) -> float:
    """For a take that is given the lens of another, though its own evidence may not be able to tell."""
    gap, error = own.mean[0] - lens.parameters[0], _focal_error(own)
    odds = OTHER_LENS_ODDS * error * math.sqrt(USUAL_LENS.information[0, 0])
    chance = odds / (odds + math.exp(-0.5 * (gap / error) ** 2))
    return math.sqrt(chance) * math.hypot(gap, error)


def _shape(runs: Sequence[LensEvidence]) -> ShapeBelief:
    return judge_shape(np.sum([run.shape_information for run in runs], 0), np.sum([run.shape_pull for run in runs], 0))


def _pool(runs: Sequence[LensEvidence]) -> LensBelief:
    """The sum of the evidence, with runs that disagree with the rest discounted."""
    prior = OFF_CENTRE_LENS if _shape(runs).kind is Shape.OFF_CENTRE else USUAL_LENS
    information = np.array([run.information for run in runs]).reshape(-1, 4, 4)
    pull = np.array([run.pull for run in runs]).reshape(-1, 4)
    spread = np.linalg.inv(information + prior.information)
    weights = np.ones(len(runs))
    for _ in range(6):
        total = prior.information + np.tensordot(weights, information, 1)
        mean = np.linalg.solve(total, prior.information @ prior.mean + weights @ pull)
        strain = pull - information @ mean
        weights = 1 / (1 + np.einsum("ni,nij,nj->n", strain, spread, strain) / 16)
    return LensBelief(mean, total)


def _focal_error(belief: LensBelief) -> float:
    return max(math.sqrt(np.linalg.inv(belief.information)[0, 0]), MIN_FOCAL_ERROR)


def _differ(a: LensBelief, b: LensBelief) -> bool:
    return bool(abs(a.mean[0] - b.mean[0]) > max(CLEAR_DIFFERENCE, 3 * math.hypot(_focal_error(a), _focal_error(b))))


def _allows(belief: LensBelief, aspect: float, fov_deg: float) -> bool:
    log_focal, distortion, _, _ = np.clip(belief.mean, *LENS_BOUNDS)
    gap = math.log(Lens.from_fov(aspect, fov_deg, distortion).focal) - log_focal
    return bool(abs(gap) <= max(CLEAR_DIFFERENCE, 3 * _focal_error(belief)))


def _lens(belief: LensBelief, aspect: float, given_fov_deg: float | None, main: bool) -> tuple[Lens, float]:
    measured = Lens.from_parameters(aspect, np.clip(belief.mean, *LENS_BOUNDS))
    if given_fov_deg is None:
        return measured, _focal_error(belief)
    if _allows(belief, aspect, given_fov_deg):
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
