"""The rules that flag the frames of a shot that show anything but a walk over level ground.

Geometry raises suspicions: rough ground, a slope, no steps. The scene model confirms or clears them, and without it
they count.
"""

import numpy as np

from wildnav_data.reconstruct.gait import is_stepping
from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.numerics import local_line
from wildnav_data.reconstruct.series import lasting, stretches, window_mean
from wildnav_data.screen.rules import MAX_GROUND_ERROR, Masks, ground_path, velocity
from wildnav_data.screen.seen import Seen
from wildnav_data.screen.settings import ScreenSettings
from wildnav_format.vocabulary import Platform

MAX_CADENCE_HZ = 2.7
CLIMBING_BOB = 0.045
"""As a share of the step's length. On level ground it is about 0.02."""
FLAT = 0.55
"""The share of the low points ahead that must lie on level ground."""
UNEVEN, ROUGH, BROKEN = 0.1, 0.2, 0.33
"""Shares of the points underfoot that do not. Pavement has up to 0.1, or 0.18 where it is wet."""
SHALLOW_STAIRS = 0.5
"""The slope from which a way may be stepped, as a share of `max_slope_deg`."""
LANDING_S = 4
FIRST_STEPS = 2
"""In camera heights. The first steps down are hidden by the edge, so a flight begins this far before it is seen to."""
MIN_SWAY_S = 0.0015
"""The camera's sway over its speed. Walkers have 0.002 to 0.012, and vehicles under 0.0012."""
MIN_SWAY, MIN_BOB = 0.0008, 0.0025
"""In camera heights. Less may be the odometry's noise, which outweighs the steps of a ride that creeps."""
RIDE_REACH_S, ROTATED_REACH_S = 5, 3
PASSER_BY_S = 5
"""Someone who overtakes fills the image for less than this."""

POSSIBLE, PLAUSIBLE, LIKELY, SURE = 0.06, 0.3, 0.5, 0.75
"""The scene model's probabilities. The more geometry suspects, the lower is the one that is enough."""


def level_walk_masks(
    shot: Motion, platform: Platform, settings: ScreenSettings, seen: Seen | None, has_scale: bool
) -> Masks:
    """With `has_scale` the speed will give a vehicle away, so a camera may glide, as on a robot or a wheelchair."""
    on_foot, moving = platform == "walk", ~shot.still
    gliding = _glides(shot) & on_foot & (not has_scale)
    # Steps prove that there is ground; a walk without them has to show it.
    unsupported = (
        ((shot.flat_ahead < FLAT) | (shot.rough_underfoot > ROUGH)) & ~is_stepping(shot)
        if on_foot
        else shot.rough_underfoot > BROKEN
    )
    no_ground = lasting(shot.t, moving & unsupported, 3)
    steep = lasting(shot.t, _slopes(shot, settings.max_slope_deg), 1.5) & (shot.ground_error <= MAX_GROUND_ERROR)
    sloping = _slopes(shot, SHALLOW_STAIRS * settings.max_slope_deg)
    filled = shot.subject_share > settings.close_up_share
    masks = {
        "close_up": lasting(shot.t, filled, 1.5),
        "wrong_motion": lasting(shot.t, (shot.cadence_hz > MAX_CADENCE_HZ) & on_foot, 3),
        "stairs": steep & ~no_ground,
        "no_ground": no_ground,
    }
    if seen is not None:
        # Geometry cannot tell up from down where the ground is hidden, and the path would be mirrored.
        masks["not_upright"] = window_mean(shot.t, seen.shows["rotated"], ROTATED_REACH_S) > LIKELY
    if seen is None:
        masks["stairs"] |= lasting(shot.t, moving & is_stepping(shot) & _is_uneven(shot), 2)
        masks["stairs"] |= _flights(shot, sloping, sloping, 2) & ~no_ground
        masks["wrong_motion"] |= gliding & ~no_ground
    elif on_foot:
        by_road, off_ground = _rides(shot, seen, gliding | (_while_moving(shot, unsupported) > 0.5))
        selfie = seen.shows["selfie"] > np.where(filled, POSSIBLE, LIKELY)
        masks["close_up"] = lasting(shot.t, selfie, 1.5) | lasting(shot.t, filled, PASSER_BY_S)
        masks["wrong_motion"] |= by_road
        masks["no_ground"] = off_ground
        masks["stairs"] = (lasting(shot.t, steep, 3) | _stairs(shot, seen, sloping)) & ~by_road & ~off_ground
        masks["unreliable"] = steep  # a moment of it, with no stairs in sight, is a fault of the path
        masks["elevator"] = lasting(shot.t, seen.shows["elevator"] > np.where(is_stepping(shot), SURE, LIKELY), 2)
        masks["doorway"] = seen.in_doorway & ~by_road & ~off_ground
    else:
        masks["no_ground"] |= window_mean(shot.t, seen.shows["off_ground"], RIDE_REACH_S) > LIKELY
    return masks


def _glides(shot: Motion) -> np.ndarray:
    """The frames in which the camera travels with neither steps nor sway: on wheels, on water or in the air.

    Unlike the steps, the sway shows at three frames a second.
    """
    places = ground_path(shot, shot.steps)
    path = np.stack([places.real, places.imag], axis=1)
    course, travel = local_line(shot.t, path, 0.35)
    # Twice, since the path also leaves the fitted line in a bend.
    wander = path - course - local_line(shot.t, path - course, 0.35)[0]
    speed = np.linalg.norm(travel, axis=1) + 1e-9
    sway = np.abs(wander[:, 0] * travel[:, 1] - wander[:, 1] * travel[:, 0]) / speed
    return (_while_moving(shot, sway > np.maximum(MIN_SWAY_S * speed, MIN_SWAY)) < 0.5) & ~_walks(shot)


def _walks(shot: Motion) -> np.ndarray:
    return _while_moving(shot, (shot.cadence_hz > 0) & (shot.bob > MIN_BOB)) > 0.2


def _while_moving(shot: Motion, values: np.ndarray) -> np.ndarray:
    """The mean over the travel around each frame. A wait at a kerb looks like a car's, so waits have no say."""
    if not (moving := ~shot.still).any():
        return np.full(len(shot.t), np.nan)
    clock_s = np.cumsum(shot.step_s * moving)
    return np.interp(clock_s, clock_s[moving], window_mean(clock_s[moving], values[moving], RIDE_REACH_S))


def _rides(shot: Motion, seen: Seen, suspect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frames in a vehicle, and those off the ground. A road looks the same on foot, so steps outrank the model."""
    vehicle, off_ground = (_while_moving(shot, seen.shows[answer]) for answer in ("vehicle", "off_ground"))
    # A faint sign must last, since nobody rides for a second or two.
    possible = lasting(shot.t, suspect & (vehicle + off_ground > POSSIBLE), 2)
    riding = ~_walks(shot) & (possible | (vehicle + off_ground > LIKELY))
    return riding & (vehicle >= off_ground), riding & (vehicle < off_ground)


def _stairs(shot: Motion, seen: Seen, sloping: np.ndarray) -> np.ndarray:
    uneven = _is_uneven(shot)
    enough = np.select([sloping & uneven, sloping, uneven], [POSSIBLE, PLAUSIBLE, LIKELY], SURE)
    stairs = _flights(shot, seen.stairs_underfoot > enough, (seen.stairs_underfoot > PLAUSIBLE) | sloping, 1.5)
    # An escalator's steps move with the camera, which may then seem to stand.
    return stairs | lasting(shot.t, (seen.shows["escalator"] > PLAUSIBLE) & ~is_stepping(shot), 2)


def _flights(shot: Motion, proof: np.ndarray, signs: np.ndarray, min_s: float) -> np.ndarray:
    """Whole flights of stairs. The last steps are hidden from below, so one goes on, over landings, while signs do."""
    stairs = lasting(shot.t, proof & (shot.ground_error <= MAX_GROUND_ERROR), min_s)
    flights = stairs | signs
    for landing in stretches(~flights):
        if landing.start and landing.stop < len(shot.t):
            flights[landing] = shot.t[landing.stop] - shot.t[landing.start] < LANDING_S
    travelled = np.cumsum(np.abs(shot.steps))
    for flight in stretches(flights):
        if stairs[flight].any():
            stairs[np.searchsorted(travelled, travelled[flight.start] - FIRST_STEPS) : flight.stop] = True
    return stairs


def _slopes(shot: Motion, min_deg: float) -> np.ndarray:
    return ~shot.still & (np.abs(np.degrees(shot.slope_rad)) > min_deg)


def _is_uneven(shot: Motion) -> np.ndarray:
    # Shallow steps leave the ground nearly flat, but each one heaves the camera.
    heaving = shot.bob * shot.cadence_hz > CLIMBING_BOB * np.abs(velocity(shot))
    return shot.rough_underfoot > np.where(window_mean(shot.t, heaving, 1) > 0.5, UNEVEN, BROKEN)
