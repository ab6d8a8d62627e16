"""Visual odometry: solve a clip's tracks for poses and a lens, run by run, at an arbitrary scale.

Frames are added one by one, the whole run is bundle-adjusted, and weak stretches are solved again.
"""

from dataclasses import replace

import numpy as np

from wildnav_data.perceive.vocabulary import URBAN, Vocabulary
from wildnav_data.reconstruct.bundle import Fit, adjust, fit_rotation
from wildnav_data.reconstruct.features import nearby_median
from wildnav_data.reconstruct.ground_plane import unit
from wildnav_data.reconstruct.lens_changes import solve_by_lens
from wildnav_data.reconstruct.motion import Break
from wildnav_data.reconstruct.narrow_lens import lens_from_steps
from wildnav_data.reconstruct.normal_equations import PIXEL
from wildnav_data.reconstruct.numerics import local_line
from wildnav_data.reconstruct.points import Points, blocked_frames, cut_points, track_weights
from wildnav_data.reconstruct.series import stretches, window_sum
from wildnav_data.reconstruct.shots import find_breaks
from wildnav_data.reconstruct.solution import ClipSolution, LensBelief, LensEvidence, Scene
from wildnav_data.reconstruct.stillness import still_frames
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_format.camera import Lens
from wildnav_format.objects import Detections

# Observations are not independent, and no real camera is quite our model, so the adjustment is surer than it should be.
OVERCONFIDENCE = 8.0**2

WINDOW = 5
OPENING, OPENING_S = 6, 1.15
"""At least so many frames and so long, since a distant view takes time to show any parallax."""
# A turn and a sideways step look alike at first, so the opening is solved from each of these and the best one wins.
HEADINGS = np.array([[0, 0, 1], [0, 0, -1], [0.9, 0, 0.4], [-0.9, 0, 0.4], [0, -0.8, 0.6]])
FIRST_STEP = 0.03
AHEAD_FAVOUR = 0.93
"""In a distant view they all fit about as well, and then the camera is taken to face the way it goes."""
OFF_COURSE_COSINE = 0.7
# Only a turn tells the focal length, and only a turn goes wrong without it, so the lens moves in turns alone.
TURNING_RAD = 0.02
LENS_STIFFNESS = np.diag([2e4, 2e5, 1e9, 1e9])

WEAK = 0.55
"""The agreement of a frame's observations, relative to the run's better ones, below which it is solved again."""
MARGIN_S = 1.5
JOINT = 4
"""The steps at each end whose lengths set the scale of the splice."""


def solve_clip(
    tracks: Tracks, detections: Detections, vocabulary: Vocabulary = URBAN, on_foot: bool = False
) -> ClipSolution:
    weights = track_weights(tracks, detections, vocabulary)

    def solve(run: range, usual: LensBelief) -> tuple[Scene, LensEvidence]:
        scene, evidence = _solve_run(tracks, weights, run, usual)
        if on_foot and detections and (steps := lens_from_steps(tracks, weights, run, scene, evidence, detections)):
            # Under too wide a lens turns were taken for sideways steps, which no adjustment undoes.
            information = usual.information + steps.information
            pull = steps.information @ steps.mean
            mean = np.linalg.solve(information, usual.information @ usual.mean + pull)
            scene, own = _solve_run(tracks, weights, run, LensBelief(mean, information))
            evidence = replace(own, information=own.information + steps.information, pull=own.pull + pull)
        return scene, evidence

    breaks = find_breaks(tracks, weights)
    breaks[blocked_frames(tracks, weights) & (breaks == Break.NONE)] = Break.LOST
    return solve_by_lens(tracks, weights, breaks, solve)


def _solve_run(tracks: Tracks, weights: np.ndarray, run: range, belief: LensBelief) -> tuple[Scene, LensEvidence]:
    t, points, frames = tracks.t[run.start : run.stop], cut_points(tracks, weights, run), range(1, len(run))
    lens = Lens.from_parameters(tracks.aspect, belief.mean)
    scene = chain(points, t, still_frames(tracks, weights, run, lens), lens)
    prior = LensBelief(belief.mean, belief.information * OVERCONFIDENCE)
    fit = adjust(scene, points, frames, 6, lens_prior=prior)
    if repair(scene, points, fit, tracks, weights, run, still_frames(tracks, weights, run, scene.lens)):
        fit = adjust(scene, points, frames, 4, lens_prior=prior)
    fit = adjust(scene, points.discounted(fit.point_errors), frames, 4, lens_prior=prior)
    found, information = scene.lens.parameters, fit.lens_information / OVERCONFIDENCE
    pull = information @ found + belief.information @ (found - belief.mean)
    return scene, LensEvidence(float(t[0]), float(t[-1]), information, pull)


def chain(points: Points, t: np.ndarray, still: np.ndarray, lens: Lens, ahead: int = 1) -> Scene:
    """A first estimate of a run's poses, made by adding one frame after another. `ahead` is -1 if time is reversed."""
    # Before anything is known, points are nearer towards the bottom of the image.
    expected = 1 + 3 * np.maximum(points.xy[points.spans[:, 1], 1], -0.1).astype(float)
    scene = Scene(lens, np.tile(np.eye(3), (len(t), 1, 1)), np.zeros((len(t), 3)), expected.copy(), still)
    frame = 1
    while frame < len(t):
        if still[frame]:
            _place(scene, points, frame, np.zeros(3))
        elif frame == 1 or still[frame - 1]:
            frames = range(frame, min(max(frame + OPENING, int(np.searchsorted(t, t[frame] + OPENING_S))), len(t)))
            scene, frame = _initialise(scene, points, expected, frames, ahead), frames[-1]
        else:
            _inherit_inverse_depth(scene, points, expected, frame)
            stretch = (t[frame] - t[frame - 1]) / (t[frame - 1] - t[frame - 2])
            _place(scene, points, frame, stretch * (scene.centres[frame - 1] - scene.centres[frame - 2]))
            turning = np.linalg.norm(scene.world_from_camera[frame, :, 2] - scene.world_from_camera[frame - 1, :, 2])
            prior = LensBelief(scene.lens.parameters, LENS_STIFFNESS) if turning > TURNING_RAD else None
            adjust(scene, points, range(max(frame + 1 - WINDOW, 1), frame + 1), 3 if prior else 2, expected, prior)
        frame += 1
    return scene


def _initialise(scene: Scene, points: Points, expected: np.ndarray, frames: range, ahead: int) -> Scene:
    trials = []
    for index, heading in enumerate(HEADINGS * ahead):
        trial = scene.copy()
        for frame in frames:
            _place(trial, points, frame, FIRST_STEP * trial.world_from_camera[frame - 1] @ heading)
        trials.append((adjust(trial, points, frames, 8, expected).cost * (1 if index else AHEAD_FAVOUR), trial))
    return min(trials, key=lambda scored: scored[0])[1]


def _inherit_inverse_depth(scene: Scene, points: Points, expected: np.ndarray, frame: int) -> None:
    """New points start at the inverse depth of their neighbours, and are expected there."""
    seen = points.seen_in(range(frame, frame + 1))
    known, xy = points.spans[seen, 0] < frame - 1, points.at(seen, frame - 1)
    if known.any():
        guess = nearby_median(xy[~known], xy[known], scene.inverse_depth[seen[known], None])[:, 0]
        scene.inverse_depth[seen[~known]] = expected[seen[~known]] = guess


def _place(scene: Scene, points: Points, frame: int, stride: np.ndarray) -> None:
    """Take the step, then turn to face the points."""
    seen = points.seen_in(range(frame, frame + 1))
    scene.centres[frame] = scene.centres[frame - 1] + (0 if scene.still[frame] else stride)
    scene.world_from_camera[frame] = scene.world_from_camera[frame - 1]
    baselines = scene.centres[points.spans[seen, 0]] - scene.centres[frame]
    targets = points.world_rays(scene, seen, points.spans[seen, 0]) + scene.inverse_depth[seen, None] * baselines
    now = scene.lens.centred_rays(points.at(seen, frame))
    fit_rotation(now, targets, points.weights[seen], scene.world_from_camera[frame], PIXEL)


def repair(
    scene: Scene, points: Points, fit: Fit, tracks: Tracks, weights: np.ndarray, run: range, still: np.ndarray
) -> bool:
    """Solve weak stretches again backwards in time, splice in what comes out better, and say whether anything did.

    Going forward, a bad first guess can lock in: a turn taken for a sideways step, say. Coming from the other side,
    with the lens now known, seldom fails at the same place. `still` is as found with that lens.
    """
    t = tracks.t[run.start : run.stop]
    agreement = _agreement(points, fit, len(run))
    misjudged = window_sum(t, still != scene.still, 0.3) > 4
    # A whole run can settle on a wrong heading, and then no frame of it stands out.
    facing = (unit(local_line(t, scene.centres, 0.4)[1]) * scene.world_from_camera[:, :, 2]).sum(1)
    is_astray = np.mean(~scene.still & (facing < OFF_COURSE_COSINE)) > 0.6
    weak = misjudged | is_astray | (agreement < WEAK * np.quantile(agreement, 0.75))
    to_beat = agreement * (1.02 if is_astray else 1.1)
    backward, repaired = None, False
    for stretch in stretches(window_sum(t, weak, MARGIN_S) > 0):
        backward = backward or tracks.reversed()
        count, frames = stretch.stop - stretch.start, run[stretch]
        reverse = range(len(tracks.t) - frames.stop, len(tracks.t) - frames.start)
        again = cut_points(backward, weights, reverse)
        other = chain(again, backward.t[reverse.start : reverse.stop], np.roll(still[stretch][::-1], 1), scene.lens, -1)
        other_fit = adjust(other, again, range(1, count), 5)
        gain = (_agreement(again, other_fit, count)[::-1] - to_beat[stretch])[weak[stretch]].mean()
        if gain > 0 or misjudged[stretch].any():
            _splice(scene, stretch, other.world_from_camera[::-1], other.centres[::-1], still)
            repaired = True
    if repaired:
        _triangulate(scene, points)
    return repaired


def _agreement(points: Points, fit: Fit, frames: int) -> np.ndarray:
    return points.support(fit.errors, frames) / (points.support(0 * fit.errors, frames) + 1)


def _splice(scene: Scene, stretch: slice, rotations: np.ndarray, centres: np.ndarray, still: np.ndarray) -> None:
    first, last = stretch.start, stretch.stop - 1
    steps = np.diff(scene.centres, axis=0)
    onto = scene.world_from_camera[first] @ rotations[0].T
    rotations, new = onto @ rotations, np.diff(centres, axis=0) @ onto.T

    def ratio(a: np.ndarray, b: np.ndarray, frames: slice) -> float:
        """Across a stop there is no scale to keep."""
        return 1.0 if (still | scene.still)[frames].any() else float(np.linalg.norm(a) / (np.linalg.norm(b) + 1e-12))

    new *= ratio(steps[first : first + JOINT], new[:JOINT], slice(first, first + JOINT + 1))
    onward = rotations[-1] @ scene.world_from_camera[last].T
    scale = ratio(new[-JOINT:], steps[first:last][-JOINT:], slice(max(last - JOINT, 0), last + 1))
    steps[first:last], steps[last:] = new, scale * steps[last:] @ onward.T
    scene.centres[1:] = scene.centres[0] + np.cumsum(steps, axis=0)
    scene.world_from_camera[last:] = onward @ scene.world_from_camera[last:]
    scene.world_from_camera[stretch] = rotations
    scene.still[stretch] = still[stretch]


def _triangulate(scene: Scene, points: Points) -> None:
    """Each point's inverse depth from its first and last observations, or its old one if the camera has not moved."""
    every, first = np.arange(len(points.spans)), points.spans[:, 0]
    last = first + points.spans[:, 2] - 1
    seen = points.world_rays(scene, every, last)
    turned, moved = (
        np.cross(seen, points.world_rays(scene, every, first)),
        np.cross(seen, scene.centres[first] - scene.centres[last]),
    )
    moves = np.cumsum(~scene.still)
    found = -(turned * moved).sum(1) / ((moved**2).sum(1) + 1e-18)
    scene.inverse_depth[:] = np.where(
        moves[last] > moves[first], np.clip(found, 0, 30 * np.median(np.abs(found))), scene.inverse_depth
    )
