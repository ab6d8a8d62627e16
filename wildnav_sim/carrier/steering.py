"""Following a route through time, with inertia, whims, scripted events and other people in the way."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from wildnav_sim.carrier import dodging
from wildnav_sim.carrier.handling import HANDLING, STEP_S
from wildnav_sim.carrier.lapses import FARTHEST_M, Lapse, Lapses
from wildnav_sim.carrier.route import Leg
from wildnav_sim.spec import Event, LookAside, TurnOnSpot, WalkBackwards, WalkSpec
from wildnav_sim.world.models import joined
from wildnav_sim.world.street import indices_around, random_stream
from wildnav_sim.world.town import Town

STEPS_PER_LOOK = 4
LIKED_LINES_M = 1.0
TIDY_CUT_M = 1.4
BACKWARDS_PACE = 0.6
DRIVING_MPS = (5.0, 14.0)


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
    carrier = Carrier(legs, town, spec, cruise_mps)
    states = np.empty((5, math.ceil(spec.duration_s / STEP_S) + 1))
    for step in range(states.shape[1]):
        t = step * STEP_S
        states[:, step] = t, carrier.point.real, carrier.point.imag, carrier.heading, carrier.speed_mps
        carrier.advance(step)
    return Path(*states)


class Carrier:
    """It knows its route, and where everyone is."""

    def __init__(self, legs: list[Leg], town: Town, spec: WalkSpec, cruise_mps: float, is_spared: bool = True) -> None:
        """If it `is_spared`, whoever would bump into it is taken out of the town."""
        self.legs, self.town, self.spec, self.cruise_mps, self.is_spared = legs, town, spec, cruise_mps, is_spared
        self.lapses, self.is_clear = Lapses(spec.seed) if spec.lapses else None, True
        self.handling = HANDLING[spec.platform]
        self.drives = spec.platform == "drive"
        self.rng = random_stream(spec.seed, "whims")
        self.moves = sorted((e for e in spec.script if not isinstance(e, LookAside)), key=lambda e: e.at_s)
        self.pace_mps, self.next_whim_s, self.dodging_pace = cruise_mps, self.rng.uniform(6, 12), 1.0
        self._enter(0)
        start_m = self._some_line()
        self.line_m = self.liked_m = 0.0 if spec.tidy else start_m
        self.point = legs[0].start + 1j * legs[0].direction * start_m
        self.heading, self.turn_rate = cmath.phase(legs[0].direction), 0.0
        self.speed_mps = 0.0 if self._scripted(0) else cruise_mps

    def advance(self, step: int) -> None:
        t = step * STEP_S
        event = self._scripted(t)
        backwards = isinstance(event, WalkBackwards) and t >= event.at_s
        to_go_m = self._progress(t, backwards)
        if self.spec.stops and t >= self.next_whim_s:
            self._change_pace(t, may_stop=not self.leg.crosses_road)
        wanted_mps = -BACKWARDS_PACE * self.cruise_mps if backwards else 0.0 if event else self.pace_mps
        if step % STEPS_PER_LOOK == 0 and not self.drives:
            self._look(t, wanted_mps)

        left_m = ((self.point - self.leg.start) / self.leg.direction).imag
        lapse = self.lapses.at(t, self.is_clear and abs(left_m) < FARTHEST_M) if self.lapses else Lapse()
        off_line_m = self.line_m - left_m
        ahead_m = max(self.handling.aim_m * self.dodging_pace, 0.7 * self.speed_mps)
        aim = complex(ahead_m, -off_line_m if backwards else off_line_m)
        if lapse.veer_rad:
            aim = cmath.rect(1, lapse.veer_rad)
        error = math.remainder(cmath.phase(aim * self.leg.direction) - self.heading, math.tau)
        wanted_mps = min(wanted_mps, self._corner_limit(to_go_m)) * self.dodging_pace * lapse.pace
        if not self.drives:
            wanted_mps *= min(max(1.7 - abs(error), 0.1), 1)
        self.speed_mps = self.handling.next_speed(self.speed_mps, wanted_mps)
        if wanted_mps == 0 and abs(self.speed_mps) < 0.03:
            self.speed_mps = 0.0
        self._turn(t, error, event, wants_to_go=wanted_mps != 0)
        self.point += cmath.rect(self.speed_mps * STEP_S, self.heading)

    def _turn(self, t: float, error: float, event: Event | None, wants_to_go: bool) -> None:
        if isinstance(event, TurnOnSpot):
            before, after = smooth_step((np.array([t, t + STEP_S]) - event.at_s) / event.duration_s)
            self.heading += math.radians(event.angle_deg) * (after - before)
            self.turn_rate = 0.0
        else:
            # A car cannot pivot, and nobody does while waiting.
            pivots = wants_to_go and not self.drives
            share = 1 if pivots else min(abs(self.speed_mps) / self.handling.aim_m, 1)
            self.turn_rate = self.handling.next_turn_rate(self.turn_rate, 3 * error, share)
            self.heading += self.turn_rate * STEP_S * (self.speed_mps != 0)

    def _scripted(self, t: float) -> Event | None:
        """The event that is under way, or that it is time to brake for."""
        fastest_mps = 1.25 * self.cruise_mps
        braking_s = fastest_mps / self.handling.acceleration_mps2 + 0.5
        return next((e for e in self.moves if e.at_s - braking_s <= t < e.at_s + e.duration_s), None)

    def _enter(self, index: int) -> None:
        self.index, self.leg = index, self.legs[index]
        self.turn = abs(self.leg.turn_to(self.legs[index + 1]))
        cut_m = TIDY_CUT_M if self.spec.tidy else self.rng.uniform(*self.handling.corner_cut_m)
        self.cut_m = (
            0.0 if self.turn > 2.5 else cut_m * min(0.4 + 0.6 * math.tan(self.turn / 2), 1.4 if self.drives else 1.1)
        )
        self.whim_before_turn = self.turn > 0.3 and self.rng.random() < 0.7

    def _progress(self, t: float, backwards: bool) -> float:
        """Move on to the next leg when it is time. Returns the distance until then."""
        along_m = ((self.point - self.leg.start) / self.leg.direction).real
        to_go_m = self.leg.length_m - self.cut_m - along_m
        if backwards:
            if along_m < self.handling.corner_cut_m[1] and self.index > 0:
                self._enter(self.index - 1)
        elif to_go_m <= 0:
            ahead = self.point + self.cut_m * self.leg.direction
            self._enter(self.index + 1)
            if self.spec.tidy:
                self.line_m = 0.0
            elif not self.drives:
                # Keep to the line that it is about to reach, or it would swing wide to get to the old one.
                reached_m = ((ahead - self.leg.start) / self.leg.direction).imag
                self.line_m = self.liked_m = min(max(reached_m, -LIKED_LINES_M), LIKED_LINES_M)
            if self.spec.stops and self.leg.crosses_road and self.rng.random() < 0.2:
                self._stop(t)
            return self.leg.length_m
        elif self.whim_before_turn and to_go_m < 0.5 * self.speed_mps:
            self.whim_before_turn, self.next_whim_s = False, t
        return to_go_m

    def _corner_limit(self, to_go_m: float) -> float:
        radius_m = max(self.cut_m / max(math.tan(self.turn / 2), 1e-3), 0.05)
        squared_speed = self.handling.cornering_mps2 * radius_m
        if self.drives:
            squared_speed = max(squared_speed, DRIVING_MPS[0] ** 2)
        return math.sqrt(squared_speed + 1.4 * self.handling.acceleration_mps2 * max(to_go_m, 0))

    def _some_line(self) -> float:
        return 0.0 if self.drives else self.rng.uniform(-LIKED_LINES_M, LIKED_LINES_M)

    def _stop(self, t: float) -> None:
        braking_s = abs(self.speed_mps) / self.handling.acceleration_mps2
        self.pace_mps, self.next_whim_s = 0.0, t + braking_s + self.rng.uniform(3, 10)

    def _change_pace(self, t: float, may_stop: bool) -> None:
        if self.pace_mps > 0 and may_stop and self.rng.random() < 0.12:
            self._stop(t)
        elif self.pace_mps > 0.8 * self.cruise_mps and self.rng.random() < 0.5:
            self.pace_mps = self.cruise_mps * self.rng.uniform(0.5, 0.7)
            self.next_whim_s = t + self.rng.uniform(4, 8)
        else:
            self.pace_mps = self.cruise_mps * self.rng.uniform(0.9, 1.15)
            self.next_whim_s = t + self.rng.uniform(7, 16)
            if self.spec.turns and not self.spec.tidy and self.rng.random() < 0.4:
                self.liked_m = self._some_line()
        if self.drives and self.pace_mps > 0:
            low, high = DRIVING_MPS
            self.pace_mps = min(max(self.pace_mps, min(low, self.cruise_mps)), max(high, self.cruise_mps))

    def _look(self, t: float, wanted_mps: float) -> None:
        blocks = indices_around(self.point, 1)
        people = self.town.crowd.people(blocks, t)
        near = dodging.within(people, self.point, dodging.NOTICE_M)
        if wanted_mps != 0:
            fixed = self.town.street.scenery(blocks).props
            fixed = fixed[dodging.within(fixed, self.point, dodging.NOTICE_M / 2)]
            velocities = np.concatenate([np.zeros(len(fixed)), self.town.crowd.velocities(blocks, people)[near]])
            props = joined([fixed, people[near]])
            self.line_m, self.dodging_pace = dodging.choose_line(
                self.leg, self.point, wanted_mps, self.liked_m, self.line_m, props, velocities, self.spec.tidy
            )
            if self.lapses:
                self.is_clear = dodging.is_clear(
                    self.point, cmath.rect(self.speed_mps, self.heading), props, velocities
                )
        if not self.is_spared:
            return
        # People do not react, and a carrier that stands still cannot. Whoever would bump into it never sets out.
        near[near] = dodging.clearance_m(np.array(self.point), people[near]) < 0.06
        if near.any():
            self.town.crowd.send_home(blocks, near)
