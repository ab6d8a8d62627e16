"""The scripted agent that carries the camera: its dynamics, collision avoidance, perturbations and route following."""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wildnav_format.vocabulary import Platform
from wildnav_sim.route import Leg
from wildnav_sim.shapes import HALF_SIZES_M, concat_props
from wildnav_sim.spec import Event, LookAside, TurnOnSpot, WalkBackwards, WalkSpec, random_stream
from wildnav_sim.town import Town, indices_around

STEP_S = 0.05
SPEED_LAG_S, TURN_LAG_S = 0.25, 0.15

BODY_RADIUS_M = 0.25
COMFORT_M = 0.3
OFFSETS_M = np.linspace(-1.7, 1.7, 18)
"""Candidates, to the left of the route: the pavement's width, less the furniture and an arm's length from the wall."""
PACES = np.array([1.0, 0.7, 0.35])
"""Candidate fractions of the target speed."""
HORIZON_S = np.arange(0.25, 3.6, 0.25)
SETTLING_M = 1.2
"""The distance in which steering closes all but 1/e of the way to a new offset. It shrinks with the pace."""
SENSING_RANGE_M = 11.0
REACTION_S = 1.5

PERTURBATION_GAP_S = (4.0, 11.0)
PERTURBATION_S = (0.6, 1.6)
"""Short, since an episode that ends in one teaches it. They go either way, and so leave no bias."""
VEER_DEG = (8.0, 50.0)
PERTURBED_PACES = (0.3, 1.3)
PERTURBED_PACE_SHARE = 0.25
MAX_PERTURBED_OFFSET_M = 1.6
"""From the middle of the pavement. Beyond it are the wall and the furniture."""

STEPS_PER_REPLAN = 4
MAX_PREFERRED_OFFSET_M = 1.0
TIDY_CUT_M = 1.4
BACKWARDS_PACE = 0.6
DRIVING_MPS = (5.0, 14.0)


@dataclass(frozen=True, slots=True)
class Dynamics:
    """How quickly a platform can change its speed and heading."""

    acceleration_mps2: float
    turn_rate_rad_s: float
    cornering_mps2: float
    look_ahead_m: float
    """The distance to the point that the agent steers for."""
    corner_cut_m: tuple[float, float]
    """How far before a right angle it starts to turn: late makes a sharp turn, early a gentle one."""

    def next_speed(self, speed_mps: float, target_mps: float) -> float:
        return speed_mps + _clamp((target_mps - speed_mps) / SPEED_LAG_S, self.acceleration_mps2) * STEP_S

    def next_turn_rate(self, rate_rad_s: float, target_rad_s: float, share: float = 1) -> float:
        """The turn rate one step later, limited to `share` of the maximum."""
        return rate_rad_s + (_clamp(target_rad_s, self.turn_rate_rad_s * share) - rate_rad_s) * STEP_S / TURN_LAG_S


DYNAMICS: dict[Platform, Dynamics] = {
    "walk": Dynamics(1.0, 1.3, 2.5, SETTLING_M, (1.0, 2.4)),
    "robot": Dynamics(0.7, 1.0, 1.5, SETTLING_M, (1.0, 2.4)),
    "drive": Dynamics(2.5, 0.9, 3.0, 5.0, (8.0, 9.0)),
}


def _clamp(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def clearance_m(points: np.ndarray, props: np.ndarray) -> np.ndarray:
    """The gap (..., props) between a body at points (..., props or 1) and each prop's footprint."""
    local = (points - props["x"] - 1j * props["y"]) * np.exp(-1j * props["yaw"])
    half_m = HALF_SIZES_M[props["model"]] * props["scale"][:, None]
    outside = np.maximum(np.abs(local.real) - half_m[:, 0], 0), np.maximum(np.abs(local.imag) - half_m[:, 1], 0)
    return np.sqrt(outside[0] ** 2 + outside[1] ** 2) - BODY_RADIUS_M


def within(props: np.ndarray, point: complex, reach_m: float) -> np.ndarray:
    """Which props have their centre within `reach_m` of a point."""
    return (props["x"] - point.real) ** 2 + (props["y"] - point.imag) ** 2 < reach_m**2


def is_clear(point: complex, velocity: complex, props: np.ndarray, velocities: np.ndarray) -> bool:
    """Whether going straight on touches nothing before there is time to turn."""
    path = point + (velocity - velocities) * HORIZON_S[HORIZON_S <= REACTION_S, None]
    return bool((clearance_m(path, props) > COMFORT_M / 2).all())


def choose_offset(
    leg: Leg,
    point: complex,
    speed_mps: float,
    preferred_m: float,
    current_m: float,
    props: np.ndarray,
    velocities: np.ndarray,
    is_tidy: bool,
) -> tuple[float, float]:
    """Choose a lateral offset and a fraction of `speed_mps`, by simulating each candidate a few seconds ahead."""
    local = (point - leg.start) / leg.direction
    # A slow agent has to look as far ahead as a quick one, or it would notice an obstacle too late to turn.
    seconds = HORIZON_S * max(1.0, 1 / abs(speed_mps))
    offsets_m = np.append(OFFSETS_M, preferred_m)
    ahead_m = PACES[:, None, None] * speed_mps * seconds
    left_m = offsets_m[:, None] + (local.imag - offsets_m[:, None]) * np.exp(-abs(speed_mps) * seconds / SETTLING_M)
    paths = leg.start + (local.real + ahead_m + 1j * left_m) * leg.direction
    intrusion = np.maximum(1 - clearance_m(paths[..., None] - velocities * seconds[:, None], props) / COMFORT_M, 0)
    # People may be gone by then, or give way; obstacles will not.
    collision_cost = (intrusion**2 * np.where(velocities == 0, 12, 2) / (1 + HORIZON_S[:, None] ** 2)).sum(axis=(2, 3))
    effort_cost = (
        0.04 * np.abs(offsets_m - preferred_m) + 0.06 * np.abs(offsets_m - current_m) + 1.5 * (1 - PACES[:, None])
    )
    if is_tidy:  # it comes back as soon as it can, and would rather pass on the right
        effort_cost += 0.08 * np.abs(offsets_m - preferred_m) + 0.08 * (offsets_m > preferred_m + 0.3)
    pace, offset = np.unravel_index(np.argmin(collision_cost + effort_cost), collision_cost.shape)
    return float(offsets_m[offset]), float(PACES[pace])


class Perturbation(NamedTuple):
    veer_rad: float = 0.0
    pace: float = 1.0


class Perturbations:
    """Short random changes of heading or pace, so that a walk demonstrates how to recover."""

    def __init__(self, seed: int) -> None:
        self._rng = random_stream(seed, "lapses")
        self._plan(after_s=0)

    def at(self, t: float, is_safe: bool) -> Perturbation:
        """The perturbation at time `t`, which must never decrease. One ends early once it is not safe."""
        if t < self._start_s:
            return Perturbation()
        if t < self._end_s and is_safe:
            return self._perturbation
        self._plan(after_s=t)
        return Perturbation()

    def _plan(self, after_s: float) -> None:
        rng = self._rng
        self._start_s = after_s + rng.uniform(*PERTURBATION_GAP_S)
        self._end_s = self._start_s + rng.uniform(*PERTURBATION_S)
        pace = rng.uniform(*PERTURBED_PACES) if rng.random() < PERTURBED_PACE_SHARE else 1.0
        self._perturbation = Perturbation(math.radians(rng.uniform(*VEER_DEG)) * rng.choice([-1, 1]), pace)


@dataclass(frozen=True, slots=True)
class Path:
    """The body's motion, without gait, every STEP_S from time 0."""

    t: np.ndarray
    x: np.ndarray
    y: np.ndarray
    heading: np.ndarray
    speed_mps: np.ndarray


def smooth_step(share: float | np.ndarray) -> np.ndarray:
    share = np.clip(share, 0, 1)
    return share * share * (3 - 2 * share)


def follow(legs: list[Leg], town: Town, spec: WalkSpec, cruise_mps: float) -> Path:
    """Simulate the scripted agent along a route for the walk's duration."""
    agent = ScriptedAgent(legs, town, spec, cruise_mps)
    states = np.empty((5, math.ceil(spec.duration_s / STEP_S) + 1))
    for step in range(states.shape[1]):
        t = step * STEP_S
        states[:, step] = t, agent.point.real, agent.point.imag, agent.heading, agent.speed_mps
        agent.advance(step)
    return Path(*states)


class ScriptedAgent:
    """Follows a route with inertia, random stops and scripted events. It avoids people, whose positions it knows."""

    def __init__(
        self, legs: list[Leg], town: Town, spec: WalkSpec, cruise_mps: float, removes_colliders: bool = True
    ) -> None:
        """With `removes_colliders`, any pedestrian who would walk into the agent is removed from the town."""
        self.legs, self.town, self.spec, self.cruise_mps = legs, town, spec, cruise_mps
        self.removes_colliders = removes_colliders
        self.perturbations = Perturbations(spec.seed) if spec.lapses else None
        self.is_clear = True
        self.dynamics = DYNAMICS[spec.platform]
        self.drives = spec.platform == "drive"
        self.rng = random_stream(spec.seed, "whims")
        self.moves = sorted((e for e in spec.script if not isinstance(e, LookAside)), key=lambda e: e.at_s)
        self.pace_mps, self.next_pace_change_s, self.avoidance_pace = cruise_mps, self.rng.uniform(6, 12), 1.0
        self._enter(0)
        start_m = self._random_offset()
        self.offset_m = self.preferred_m = 0.0 if spec.tidy else start_m
        self.point = legs[0].start + 1j * legs[0].direction * start_m
        self.heading, self.turn_rate = cmath.phase(legs[0].direction), 0.0
        self.speed_mps = 0.0 if self._scripted(0) else cruise_mps

    def advance(self, step: int) -> None:
        t = step * STEP_S
        event = self._scripted(t)
        backwards = isinstance(event, WalkBackwards) and t >= event.at_s
        to_go_m = self._progress(t, backwards)
        if self.spec.stops and t >= self.next_pace_change_s:
            self._change_pace(t, may_stop=not self.leg.crosses_road)
        target_mps = -BACKWARDS_PACE * self.cruise_mps if backwards else 0.0 if event else self.pace_mps
        if step % STEPS_PER_REPLAN == 0 and not self.drives:
            self._avoid(t, target_mps)

        left_m = ((self.point - self.leg.start) / self.leg.direction).imag
        is_safe = self.is_clear and abs(left_m) < MAX_PERTURBED_OFFSET_M
        perturbation = self.perturbations.at(t, is_safe) if self.perturbations else Perturbation()
        lateral_error_m = self.offset_m - left_m
        ahead_m = max(self.dynamics.look_ahead_m * self.avoidance_pace, 0.7 * self.speed_mps)
        aim = complex(ahead_m, -lateral_error_m if backwards else lateral_error_m)
        if perturbation.veer_rad:
            aim = cmath.rect(1, perturbation.veer_rad)
        error = math.remainder(cmath.phase(aim * self.leg.direction) - self.heading, math.tau)
        target_mps = min(target_mps, self._corner_limit(to_go_m)) * self.avoidance_pace * perturbation.pace
        if not self.drives:
            target_mps *= min(max(1.7 - abs(error), 0.1), 1)
        self.speed_mps = self.dynamics.next_speed(self.speed_mps, target_mps)
        if target_mps == 0 and abs(self.speed_mps) < 0.03:
            self.speed_mps = 0.0
        self._turn(t, error, event, wants_to_go=target_mps != 0)
        self.point += cmath.rect(self.speed_mps * STEP_S, self.heading)

    def _turn(self, t: float, error: float, event: Event | None, wants_to_go: bool) -> None:
        if isinstance(event, TurnOnSpot):
            before, after = smooth_step((np.array([t, t + STEP_S]) - event.at_s) / event.duration_s)
            self.heading += math.radians(event.angle_deg) * (after - before)
            self.turn_rate = 0.0
        else:
            # A car cannot pivot, and nobody does while waiting.
            pivots = wants_to_go and not self.drives
            share = 1 if pivots else min(abs(self.speed_mps) / self.dynamics.look_ahead_m, 1)
            self.turn_rate = self.dynamics.next_turn_rate(self.turn_rate, 3 * error, share)
            self.heading += self.turn_rate * STEP_S * (self.speed_mps != 0)

    def _scripted(self, t: float) -> Event | None:
        """The event that is under way, or that it is time to brake for."""
        fastest_mps = 1.25 * self.cruise_mps
        braking_s = fastest_mps / self.dynamics.acceleration_mps2 + 0.5
        return next((e for e in self.moves if e.at_s - braking_s <= t < e.at_s + e.duration_s), None)

    def _enter(self, index: int) -> None:
        self.index, self.leg = index, self.legs[index]
        self.turn = abs(self.leg.turn_to(self.legs[index + 1]))
        cut_m = TIDY_CUT_M if self.spec.tidy else self.rng.uniform(*self.dynamics.corner_cut_m)
        self.cut_m = (
            0.0 if self.turn > 2.5 else cut_m * min(0.4 + 0.6 * math.tan(self.turn / 2), 1.4 if self.drives else 1.1)
        )
        self.changes_pace_before_turn = self.turn > 0.3 and self.rng.random() < 0.7

    def _progress(self, t: float, backwards: bool) -> float:
        """Move on to the next leg when it is time. Returns the distance until then."""
        along_m = ((self.point - self.leg.start) / self.leg.direction).real
        to_go_m = self.leg.length_m - self.cut_m - along_m
        if backwards:
            if along_m < self.dynamics.corner_cut_m[1] and self.index > 0:
                self._enter(self.index - 1)
        elif to_go_m <= 0:
            ahead = self.point + self.cut_m * self.leg.direction
            self._enter(self.index + 1)
            if self.spec.tidy:
                self.offset_m = 0.0
            elif not self.drives:
                # Keep the offset that it is about to reach, or it would swing wide to get to the old one.
                reached_m = ((ahead - self.leg.start) / self.leg.direction).imag
                self.offset_m = self.preferred_m = min(max(reached_m, -MAX_PREFERRED_OFFSET_M), MAX_PREFERRED_OFFSET_M)
            if self.spec.stops and self.leg.crosses_road and self.rng.random() < 0.2:
                self._stop(t)
            return self.leg.length_m
        elif self.changes_pace_before_turn and to_go_m < 0.5 * self.speed_mps:
            self.changes_pace_before_turn, self.next_pace_change_s = False, t
        return to_go_m

    def _corner_limit(self, to_go_m: float) -> float:
        radius_m = max(self.cut_m / max(math.tan(self.turn / 2), 1e-3), 0.05)
        squared_speed = self.dynamics.cornering_mps2 * radius_m
        if self.drives:
            squared_speed = max(squared_speed, DRIVING_MPS[0] ** 2)
        return math.sqrt(squared_speed + 1.4 * self.dynamics.acceleration_mps2 * max(to_go_m, 0))

    def _random_offset(self) -> float:
        return 0.0 if self.drives else self.rng.uniform(-MAX_PREFERRED_OFFSET_M, MAX_PREFERRED_OFFSET_M)

    def _stop(self, t: float) -> None:
        braking_s = abs(self.speed_mps) / self.dynamics.acceleration_mps2
        self.pace_mps, self.next_pace_change_s = 0.0, t + braking_s + self.rng.uniform(3, 10)

    def _change_pace(self, t: float, may_stop: bool) -> None:
        if self.pace_mps > 0 and may_stop and self.rng.random() < 0.12:
            self._stop(t)
        elif self.pace_mps > 0.8 * self.cruise_mps and self.rng.random() < 0.5:
            self.pace_mps = self.cruise_mps * self.rng.uniform(0.5, 0.7)
            self.next_pace_change_s = t + self.rng.uniform(4, 8)
        else:
            self.pace_mps = self.cruise_mps * self.rng.uniform(0.9, 1.15)
            self.next_pace_change_s = t + self.rng.uniform(7, 16)
            if self.spec.turns and not self.spec.tidy and self.rng.random() < 0.4:
                self.preferred_m = self._random_offset()
        if self.drives and self.pace_mps > 0:
            low, high = DRIVING_MPS
            self.pace_mps = min(max(self.pace_mps, min(low, self.cruise_mps)), max(high, self.cruise_mps))

    def _avoid(self, t: float, target_mps: float) -> None:
        blocks = indices_around(self.point, 1)
        people = self.town.crowd.people(blocks, t)
        near = within(people, self.point, SENSING_RANGE_M)
        if target_mps != 0:
            fixed = self.town.street.scenery(blocks).props
            fixed = fixed[within(fixed, self.point, SENSING_RANGE_M / 2)]
            velocities = np.concatenate([np.zeros(len(fixed)), self.town.crowd.velocities(blocks, people)[near]])
            props = concat_props([fixed, people[near]])
            self.offset_m, self.avoidance_pace = choose_offset(
                self.leg, self.point, target_mps, self.preferred_m, self.offset_m, props, velocities, self.spec.tidy
            )
            if self.perturbations:
                self.is_clear = is_clear(self.point, cmath.rect(self.speed_mps, self.heading), props, velocities)
        if not self.removes_colliders:
            return
        # People do not react, and a standing agent cannot, so whoever would hit it is removed from the whole walk.
        near[near] = clearance_m(np.array(self.point), people[near]) < 0.06
        if near.any():
            self.town.crowd.remove(blocks, near)
