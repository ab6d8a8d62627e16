"""Follow objects over the ground from second to second, and give each an id and a velocity from its past alone."""

import cmath
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wildnav_data.object_tracking import kalman
from wildnav_data.object_tracking.flow import Features, Flow
from wildnav_data.object_tracking.kalman import MOVING, STANDING, VELOCITY, Belief, Dynamics, Measurement, Sighting
from wildnav_data.object_tracking.phantoms import Tracked, floats, is_carrier, without_flickers
from wildnav_data.perceive.detector import candidates, overlap
from wildnav_data.perceive.locate import Outline, outlines, place
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_data.reconstruct.trajectory import Pose, Segment, relative_error_of
from wildnav_format.objects import PERSON, Detection, GroundedObject, ObjectTrack

MAX_UNSEEN_S = 3
MAX_DOUBTFUL_S = 2
"""For so long can doubtful boxes alone keep an object among the labels."""
SEEN_AGAIN_ODDS, ODDS_PER_UNSEEN_S = 3.0, 0.25
MIN_MATCH, MIN_DOUBTFUL_MATCH = 0.5, 0.8
STRAY_FLOW = 0.1
"""The share of flows that are the background's, or another object's."""
RIDER_OVERLAP = 0.15
NINE_IN_TEN = 1.9
"""Standard deviations along the longest axis of the error."""
SURELY_STANDING, SURELY_WALKING, SURELY_MOVING = 0.95, 0.9, 0.98
"""A street has far more parked cars to get wrong than people who stand."""
MAX_STANDING_DOUBT, MAX_STANDING_MISFIT = 0.2, 10
CREEPING_MPS = 0.3
"""What is taken to stand may be as fast as this."""
MIN_UNDECIDED_MPS = 0.9
MAX_ERROR_SHARE = 1.2
"""Of the speeds that such things have. A velocity with a larger error says nothing."""

Batch = TypeVar("Batch", bound=tuple[Any, ...])


class Second(NamedTuple):
    t: int
    detections: Sequence[Detection]
    """With the doubtful ones."""
    feature_tracks: Tracks | None = None
    """Of the clip around it."""


class _Seen(NamedTuple):
    detection: Detection
    placed: GroundedObject
    outline: Outline
    is_doubtful: bool


@dataclass(slots=True)
class _Track:
    id: int
    last: GroundedObject
    dynamics: Dynamics
    belief: Belief
    seen_t: int
    sure_t: int
    sightings: int = 1
    """Without the doubtful ones."""
    doubt: float = 0.0
    """How likely it is that its velocity comes from mixing up two objects."""
    misfit: float = 0.0
    stands: bool = False


def track_objects(
    segment: Segment, seconds: Iterable[Second], settings: PerceiveSettings, ids: Iterator[int]
) -> Tracked:
    """`seconds` are in order."""
    tracker = _Tracker(segment, settings, ids)
    return without_flickers({second.t: tracker.add(*second) for second in seconds}, settings)


class _Tracker:
    def __init__(self, segment: Segment, settings: PerceiveSettings, ids: Iterator[int]) -> None:
        self._segment, self._settings, self._vocabulary, self._ids = segment, settings, settings.vocabulary, ids
        self._tracks: list[_Track] = []
        self._t = 0

    def add(
        self, t: int, detections: Sequence[Detection], feature_tracks: Tracks | None
    ) -> list[tuple[GroundedObject, ObjectTrack]]:
        """The objects of this second, nearest first."""
        pose = self._segment.pose_at(t)
        self._predict(t)
        if not (seen := self._placed(detections, pose)):
            return []
        dynamics = [self._dynamics(one.detection, seen) for one in seen]
        flows, odds = self._follow_points(seen, feature_tracks)
        sightings = [
            kalman.sighting(one.placed, one.outline, flow, self._vocabulary[one.placed.category], own, pose)
            for one, flow, own in zip(seen, flows, dynamics, strict=True)
        ]
        beliefs, likelihood, misfit = self._try_all(sightings)
        matches = _match_probabilities(odds * self._prior_odds(seen) * np.exp(likelihood[:-1] - likelihood[-1]))

        earlier, found = list(self._tracks), []
        for column, one in enumerate(seen):
            min_match = MIN_DOUBTFUL_MATCH if one.is_doubtful else MIN_MATCH
            row = next(iter(np.flatnonzero(matches[:, column] > min_match)), -1)
            belief, placed = Belief(*(part[row, column] for part in beliefs)), one.placed
            if row >= 0:
                track = earlier[row]
                if one.detection.score < self._settings.label_score:  # it may well have the wrong name too
                    named = replace(one.detection, category=track.last.category)
                    placed = place(named, one.outline, self._vocabulary[named.category], pose.camera.height_m)
                track.last, track.belief, track.seen_t = placed, belief, t
                track.sure_t = track.sure_t if one.is_doubtful else t
                track.dynamics = max(track.dynamics, dynamics[column])
                track.sightings += not one.is_doubtful
                track.doubt = 0.4 * track.doubt + 1 - matches[row, column]
                track.misfit = misfit[row, column, MOVING]
                track.stands = _stands(track, one.outline, flows[column], misfit[row, column, STANDING])
            elif one.is_doubtful:
                continue
            else:
                self._tracks.append(track := _Track(next(self._ids), placed, dynamics[column], belief, t, t))
            found.append((placed, _published(track, pose)))
        return sorted(found, key=lambda pair: pair[0].distance_m)

    def _predict(self, t: int) -> None:
        self._tracks = [track for track in self._tracks if t - track.seen_t <= MAX_UNSEEN_S]
        if self._tracks:
            changes = np.array([track.dynamics.change_mps for track in self._tracks])
            beliefs = _stacked([track.belief for track in self._tracks])
            for second in range(self._t + 1, t + 1):
                before, now = self._segment.pose_at(second - 1), self._segment.pose_at(second)
                beliefs = kalman.predicted(beliefs, changes, math.hypot(now.x - before.x, now.y - before.y))
            for track, *parts in zip(self._tracks, *beliefs, strict=True):
                track.belief = Belief(*parts)
        self._t = t

    def _placed(self, detections: Sequence[Detection], pose: Pose) -> list[_Seen]:
        labelled, possible = candidates(detections, self._settings)
        both, camera = [*labelled, *possible], pose.camera
        seen = []
        for one, outline in zip(both, outlines(both, labelled, camera, self._vocabulary), strict=True):
            category = self._vocabulary[one.category]
            if not is_carrier(one.box, outline, category):
                placed = place(one, outline, category, camera.height_m)
                seen.append(_Seen(one, placed, outline, one in possible or floats(placed, outline, category)))
        return sorted(seen, key=lambda one: one.placed.distance_m)

    def _dynamics(self, detection: Detection, seen: list[_Seen]) -> Dynamics:
        category = self._vocabulary[detection.category]
        if not category.moves:
            return kalman.STILL
        if category.role == "vehicle":
            return kalman.DRIVEN
        wheels = (one.detection for one in seen if self._vocabulary[one.detection.category].role == "two_wheeler")
        rides = category.name == PERSON and any(overlap(detection, each) > RIDER_OVERLAP for each in wheels)
        return kalman.RIDDEN if rides or category.role == "two_wheeler" else kalman.ON_FOOT

    def _follow_points(self, seen: list[_Seen], feature_tracks: Tracks | None) -> tuple[list[Flow | None], np.ndarray]:
        """Each object's flow, and the odds (tracks, objects) that its points give for its being each track."""
        if feature_tracks is None:
            return [None] * len(seen), np.ones((len(self._tracks), len(seen)))
        features = Features(feature_tracks, self._segment, self._t)
        owners = features.owners([one.placed for one in seen])
        flows = [
            features.flow(one.placed, own, self._vocabulary) if self._vocabulary[one.placed.category].moves else None
            for one, own in zip(seen, owners, strict=True)
        ]
        shared, lasting = features.came_from(owners, np.array([one.last.box for one in self._tracks]).reshape(-1, 4))
        evidence = (2 * shared - lasting) / np.maximum(lasting, 3)
        evidence[[track.seen_t != self._t - 1 for track in self._tracks]] = 0
        return flows, 20.0**evidence

    def _try_all(self, sightings: list[Sighting]) -> tuple[Belief, np.ndarray, np.ndarray]:
        """The belief, log likelihood and misfit for each track and sighting. The last row is for a new track."""
        newborn, *measurements = (_stacked(parts) for parts in zip(*sightings, strict=True))
        box, flow = (Measurement(*(part[:, None] for part in measured)) for measured in measurements)
        before = Belief(*(np.repeat(part[None], len(self._tracks) + 1, axis=0) for part in newborn))
        for row, track in enumerate(self._tracks):
            before.mean[row], before.covariance[row], before.log_weight[row] = track.belief
        boxed, misfit = kalman.updated(before, box)
        flowed, flow_misfit = kalman.updated(boxed, flow)
        own = math.log(1 - STRAY_FLOW) + flowed.log_weight
        stray = math.log(STRAY_FLOW) + boxed.log_weight + (flowed.log_total - boxed.log_total)[-1]
        after = Belief(
            np.where((own > stray)[..., None], flowed.mean, boxed.mean),
            np.where((own > stray)[..., None, None], flowed.covariance, boxed.covariance),
            np.logaddexp(own, stray),
        )
        total = after.log_total
        return after._replace(log_weight=after.log_weight - total), total[..., 0], misfit + flow_misfit

    def _prior_odds(self, seen: list[_Seen]) -> np.ndarray:
        kinds = np.array([self._vocabulary[one.placed.category].kind for one in seen])
        is_sure = np.array([not one.is_doubtful for one in seen])
        odds = np.zeros((len(self._tracks), len(seen)))
        for row, track in enumerate(self._tracks):
            may_be = kinds == self._vocabulary[track.last.category].kind
            may_be &= is_sure | (self._t - track.sure_t <= MAX_DOUBTFUL_S)
            odds[row, may_be] = SEEN_AGAIN_ODDS * ODDS_PER_UNSEEN_S ** (self._t - track.seen_t - 1)
        return odds


def _stands(track: _Track, outline: Outline, flow: Flow | None, misfit: float) -> bool:
    """It takes more to come to that verdict than to keep it."""
    if math.exp(track.belief.log_weight[STANDING]) < SURELY_STANDING or track.doubt > MAX_STANDING_DOUBT:
        return False
    if track.last.category == PERSON:
        # Without a good distance, someone who comes towards us is like someone nearer who stands.
        is_measured = track.sightings > 2 and outline.feet_seen and outline.top_seen
        is_measured &= math.hypot(*track.belief.mean[MOVING, VELOCITY]) < CREEPING_MPS
    else:
        is_measured = track.sightings > 2 or flow is not None
    return misfit < 3 * MAX_STANDING_MISFIT if track.stands else is_measured and misfit < MAX_STANDING_MISFIT


def _published(track: _Track, pose: Pose) -> ObjectTrack:
    if track.dynamics is kalman.STILL or track.sightings < 2:
        return ObjectTrack(track.id)
    if track.stands:
        return ObjectTrack(track.id, 0.0, 0.0, CREEPING_MPS)
    velocity = complex(*track.belief.mean[MOVING, VELOCITY]) * cmath.exp(-1j * pose.yaw)
    (xx, xy), (_, yy) = track.belief.covariance[MOVING, VELOCITY, VELOCITY].tolist()
    variance = ((xx + yy) / 2 + math.hypot((xx - yy) / 2, xy)) * max(1, track.misfit / 5)
    error_mps = math.hypot(
        NINE_IN_TEN * math.sqrt(variance + track.doubt * track.dynamics.speed_mps**2 / 2),
        float(relative_error_of(np.array(pose.confidence))) * abs(velocity),
    )
    chance = math.exp(track.belief.log_weight[MOVING])
    if chance < (SURELY_WALKING if track.dynamics is kalman.ON_FOOT else SURELY_MOVING):
        # It may stand or move, so the error covers both and allows neither verdict.
        velocity, error_mps = chance * velocity, max(error_mps, abs(velocity), MIN_UNDECIDED_MPS)
    if not error_mps <= max(MAX_ERROR_SHARE * track.dynamics.speed_mps, abs(velocity) / 2):
        return ObjectTrack(track.id)
    return ObjectTrack(track.id, round(velocity.real, 3), round(velocity.imag, 3), round(error_mps, 3))


def _stacked(items: Sequence[Batch]) -> Batch:
    """Named tuples of arrays as one of batches."""
    return type(items[0])(*map(np.array, zip(*items, strict=True)))


def _match_probabilities(odds: np.ndarray) -> np.ndarray:
    """That each track is each object, where each is at most one of the other, by belief propagation.

    `odds` are against the track's being unseen and the object's being new.
    """
    to_tracks = np.ones_like(odds)
    for _ in range(20):
        weighted = odds * to_tracks
        to_objects = odds / (1 + np.maximum(weighted.sum(axis=1, keepdims=True) - weighted, 0))
        to_tracks = 1 / (1 + np.maximum(to_objects.sum(axis=0) - to_objects, 0))
    weighted = odds * to_tracks
    # The two agree once it has converged. The smaller one never gives a track or an object two likely matches.
    return np.minimum(weighted / (1 + weighted.sum(axis=1, keepdims=True)), to_objects / (1 + to_objects.sum(axis=0)))
