"""Find where the image lies on its side or upside down.

The ground plane takes the image's bottom for down, and would as gladly walk along a wall or a ceiling. Four cues say
which side is really down: nothing is seen beyond the ground, it is flat, the sky is bright, and a walker bobs.
"""

from itertools import pairwise

import numpy as np

from wildnav_data.reconstruct.ground_plane import Ground, find_ground, unit
from wildnav_data.reconstruct.numerics import local_line
from wildnav_data.reconstruct.refinement import PosedRun
from wildnav_data.reconstruct.series import stretches
from wildnav_data.reconstruct.solution import Scene
from wildnav_data.reconstruct.tracks import Tracks

SIDES = np.array([1j, 1, -1j, -1])
"""Directions in the image, as right plus down times i: where down is after 0 to 3 quarter turns of roll."""
MIN_MOVING_S = 2.0
ONWARD_COSINE = 0.5
REACH_S = 0.5
MIN_ANGLE_RAD = 0.08
MIN_SHARE = 0.03
"""Of the points. A side with fewer is sky, or is not in view."""
FARTHEST = 0.35
"""The quantile of a side's nearness that says how far one can see there."""
MIN_NEARNESS_HZ = 0.1
"""Nearness is the speed over a point's distance from the line of travel. The ground has about 0.6."""
STEP_BAND_HZ = (1.35, 2.3)
MIN_BOB = 0.03
"""Its speed, as a share of the speed of travel."""
BRIGHTNESS_WEIGHT, BOB_WEIGHT, FLATNESS_WEIGHT = 0.15, 0.5, 1.5
UPRIGHT_FAVOUR, SHORT_FAVOUR_S, GLIDING_FAVOUR = 0.1, 4.0, 0.5
"""By how much another side must win: more in a short part, and more from a vehicle, whose road is often a blur."""
FLAT_GROUND = (0.35, 0.6)
"""Of `flat_ahead`. Awnings and branches reach the first, and most ground the second."""
SIDEWAYS_DOUBT = 0.3
"""A wall can be nearer than the ground."""


def quarter_turns(tracks: Tracks, posed: PosedRun, ground: Ground) -> np.ndarray:
    """For each frame of a run, by how many quarter turns the camera is rolled from upright: -1 to 2."""
    run, scene, refined = posed.frames, posed.scene, posed.refined
    t, thumbnails = tracks.t[run.start : run.stop], tracks.thumbnails[run.start : run.stop]
    turns, moving, rotations = np.zeros(len(t), int), ~scene.still, scene.world_from_camera
    if moving.sum() < 2:
        return turns
    velocity = local_line(t, scene.centres, 0.4)[1]
    speed, heading = np.linalg.norm(velocity, axis=1) + 1e-12, unit(velocity)
    right = unit(np.cross(rotations[:, :, 1], heading))
    across = right + 1j * np.cross(heading, right)
    frames, bearings, nearness_hz = _passing_points(tracks, run, scene, across)
    sway = (np.gradient(scene.centres, t, axis=0) * across).sum(1) / speed * moving
    overhead = find_ground(t, rotations * [-1, -1, 1], scene.centres, scene.still, refined.landmarks, refined.drift)
    onward = moving & ((heading * rotations[:, :, 2]).sum(1) > ONWARD_COSINE)
    # Between two rolls the same side stays down, so each such part is judged as a whole.
    # They count from the usual roll, since a run may begin in the middle of one.
    roll_rad = _roll(t, rotations, heading, moving)
    rolled = np.round((roll_rad - np.angle(np.exp(4j * roll_rad).sum()) / 4) / (np.pi / 2))
    for part in (part for value in np.unique(rolled) for part in stretches(rolled == value)):
        if onward[part].mean() * (t[part.stop - 1] - t[part.start]) > MIN_MOVING_S:
            own = (frames >= part.start) & (frames < part.stop) & onward[frames]
            below, above = (side.flat_ahead[part][onward[part]].mean() for side in (ground, overhead))
            seen = float(np.interp(max(below, above), FLAT_GROUND, (0, 1)))
            scores = _side_scores(t[part], bearings[own], nearness_hz[own], thumbnails[part], sway[part], seen)
            scores[2] -= FLATNESS_WEIGHT * seen * (below - above)
            turns[part] = scores.argmax()
    return (turns + 1) % 4 - 1


def _passing_points(tracks: Tracks, run: range, scene: Scene, across: np.ndarray) -> list[np.ndarray]:
    """For points followed over `REACH_S`: the first frame, their bearing from the path, and their nearness."""
    t = tracks.t[run.start : run.stop]
    marks = np.unique(np.append(np.searchsorted(t, np.arange(t[0], t[-1], REACH_S)), len(t) - 1))
    found = []
    for pair, seen in zip(pairwise(marks), tracks.spanning_each(pairwise(run.start + marks)), strict=True):
        first, last = pair
        stride = unit(scene.centres[last] - scene.centres[first])
        rays = unit(
            np.array([scene.lens.centred_rays(tracks.at(seen, run[k])) @ scene.world_from_camera[k].T for k in pair])
        )
        sines = np.linalg.norm(np.cross(rays, stride), axis=2)
        before, after = rays @ stride / np.maximum(sines, MIN_ANGLE_RAD)
        clear = sines.min(axis=0) > MIN_ANGLE_RAD
        nearness_hz = (before - after)[clear] / (t[last] - t[first])
        found.append((np.full(clear.sum(), first), rays[0, clear] @ across[first], nearness_hz))
    return [np.concatenate(values) for values in zip(*found, strict=True)]


def _side_scores(
    t: np.ndarray, bearings: np.ndarray, nearness_hz: np.ndarray, thumbnails: np.ndarray, sway: np.ndarray, seen: float
) -> np.ndarray:
    """How much speaks for each of `SIDES` being down. `seen` is how surely ground shows above or below, 0 to 1."""
    seconds, nearness = t[-1] - t[0], np.zeros(len(SIDES))
    for index, side in enumerate(SIDES):
        # Of the plane through each point that is square to this side.
        on = (towards := (bearings / side).real) > MIN_ANGLE_RAD
        if on.sum() > MIN_SHARE * len(on):
            nearness[index] = max(np.quantile(nearness_hz[on] * np.abs(bearings[on]) / towards[on], FARTHEST), 0)
    # Hidden ground has no points, just like the sky. Then only the brightness tells top from bottom.
    near = np.log(nearness + MIN_NEARNESS_HZ)
    near[::2] = seen * near[::2] + (1 - seen) * near[::2].max()
    mean = thumbnails.mean(axis=0) / (thumbnails.std() + 1)
    rows, columns = np.array_split(mean, 3), np.array_split(mean, 3, axis=1)
    brightness = np.array([third.mean() for third in (rows[2], columns[2], rows[0], columns[0])])
    window, rates_hz = np.hanning(len(t)), np.fft.rfftfreq(len(t), np.median(np.diff(t)))
    spectra = np.fft.rfft(np.clip([sway.imag, sway.real], -0.5, 0.5) * window) / window.sum() * 2
    bob = (np.abs(spectra[:, (rates_hz > STEP_BAND_HZ[0]) & (rates_hz < STEP_BAND_HZ[1])]) ** 2).sum(1)
    favour = UPRIGHT_FAVOUR + SHORT_FAVOUR_S / seconds + GLIDING_FAVOUR * (bob.max() < MIN_BOB**2)
    return (
        near
        + BRIGHTNESS_WEIGHT * (np.roll(brightness, 2) - brightness)
        + BOB_WEIGHT * np.log(np.tile(bob, 2) + MIN_BOB**2)
        + [favour, -SIDEWAYS_DOUBT, 0, -SIDEWAYS_DOUBT]
    )


def _roll(t: np.ndarray, rotations: np.ndarray, heading: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """How far the camera has turned about its direction of travel since the first frame."""
    own = np.einsum("nij,ni->nj", rotations[moving], heading[moving])
    axes = unit(np.stack([np.interp(t[1:], t[moving], axis) for axis in own.T], axis=1))
    steps = np.einsum("nji,njk->nik", rotations[:-1], rotations[1:])
    sines = (steps - steps.transpose(0, 2, 1))[:, [2, 0, 1], [1, 2, 0]] / 2
    return np.append(0, np.cumsum(np.arcsin(np.clip((sines * axes).sum(1), -1, 1))))
