"""Chooses the tracks that belong to the world, and cuts them into the points that are adjusted."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from wildnav_data.perceive.vocabulary import Vocabulary
from wildnav_data.reconstruct.features import nearby_median
from wildnav_data.reconstruct.normal_equations import MAX_LENGTH, PIXEL
from wildnav_data.reconstruct.solution import Scene
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_format.camera import Lens
from wildnav_format.objects import PERSON, Detection, Detections

PERSON_WEIGHT = 0.008
# Most vehicles are parked, and are good landmarks. But a bus that crosses must not outweigh the street behind it.
VEHICLE_WEIGHT = 0.08
BLOCKING_RATIO = 6
"""Of tracks on vehicles to others. Beside a tram or a parked car it reaches 3."""
HEAD_WIDTH, HEAD_HEIGHT = 0.54, 0.35
"""As shares of the width of a person's box."""


@dataclass(frozen=True, slots=True)
class Points:
    t: np.ndarray
    """Of the run's frames."""
    xy: np.ndarray
    spans: np.ndarray
    """First frame (counted within the run), first row of `xy`, and length; sorted by first frame."""
    weights: np.ndarray

    def seen_in(self, frames: range) -> np.ndarray:
        """The points that are seen again in `frames`."""
        low, high = np.searchsorted(self.spans[:, 0], [frames.start - MAX_LENGTH, frames.stop - 1])
        return low + np.flatnonzero(self.spans[low:high, 0] + self.spans[low:high, 2] > frames.start)

    def at(self, points: np.ndarray, frame: int | np.ndarray) -> np.ndarray:
        return self.xy[self.spans[points, 1] + frame - self.spans[points, 0]]

    def world_rays(self, scene: Scene, points: np.ndarray, frames: np.ndarray) -> np.ndarray:
        rays = scene.lens.centred_rays(self.at(points, frames))
        return np.einsum("nij,nj->ni", scene.world_from_camera[frames], rays)

    def support(self, errors: np.ndarray, frames: int) -> np.ndarray:
        """Per frame, how many observations agree with its pose, given the `Fit.errors` of a whole run."""
        point, age = np.nonzero(~np.isnan(errors))
        support = np.bincount(self.spans[point, 0] + age, self.weights[point] / (1 + errors[point, age]), frames)
        support[0] = support[1]
        return support

    def discounted(self, errors: np.ndarray) -> "Points":
        """A point that strays at any time is on something that moves, so even its good observations count little."""
        return replace(self, weights=self.weights / (1 + errors / (4 * np.median(errors) + 1)))


def track_weights(tracks: Tracks, detections: Detections, vocabulary: Vocabulary) -> np.ndarray:
    """How far each track can be trusted to stand still in the world."""
    movers = {second: [one for one in found if vocabulary[one.category].moves] for second, found in detections.items()}
    weights, judged = np.ones(len(tracks.first_frame)), np.zeros(len(tracks.first_frame), bool)
    for second, found in movers.items():
        frame = int(np.abs(tracks.t - second).argmin())
        seen = tracks.spanning(frame, frame)
        judged[seen] = True
        weights[seen] = np.minimum(weights[seen], _weights_at(tracks.at(seen, frame), found, tracks.aspect))
    if (weights < 1).any():
        _weigh_between_detections(tracks, movers, weights, judged)
    return np.where(_overlays(tracks), 0.0, weights)


def _weights_at(xy: np.ndarray, movers: list[Detection], aspect: float) -> np.ndarray:
    weights, (x, y) = np.ones(len(xy)), (xy / Lens(aspect, 1).extent + 0.5).T
    for one in movers:
        left, top, right, bottom = one.box
        inside = (left <= x) & (x <= right) & (top <= y) & (y <= bottom)
        if one.category == PERSON:
            # In a crowd, what shows beside people's heads is most of what there is to go by.
            head = np.abs(2 * x - left - right) < HEAD_WIDTH * (right - left)
            inside &= head | (y - top > HEAD_HEIGHT * (right - left) * aspect)
        weights[inside] = np.minimum(weights[inside], PERSON_WEIGHT if one.category == PERSON else VEHICLE_WEIGHT)
    return weights


def _weigh_between_detections(tracks: Tracks, movers: Detections, weights: np.ndarray, judged: np.ndarray) -> None:
    """Tracks on limbs are short, and most fall between two detections.

    Such a track counts as moving if it lies in a box of either detection, and its neighbours that were judged move.
    """
    middle, unjudged = (tracks.first_frame + tracks.last_frame) // 2, np.flatnonzero(~judged)
    seconds, boxed = np.floor(tracks.t[middle[unjudged]]), np.ones(len(weights))
    for second in movers:
        own = unjudged[(seconds == second) | (seconds == second - 1)]
        boxed[own] = np.minimum(boxed[own], _weights_at(tracks.at(own, middle[own]), movers[second], tracks.aspect))
    for frame, seen in enumerate(tracks.spanning_each((frame, frame) for frame in range(len(tracks.t)))):
        known, new = seen[judged[seen]], seen[(boxed[seen] < 1) & (middle[seen] == frame)]
        if len(known) and len(new):
            weights[new] = nearby_median(tracks.at(new, frame), tracks.at(known, frame), weights[known, None])[:, 0]


def blocked_frames(tracks: Tracks, weights: np.ndarray) -> np.ndarray:
    """Where vehicles are nearly all that ties a frame to the one before. If they move, so would the camera seem to."""
    on_vehicles, on_world = (
        np.cumsum(
            np.bincount(tracks.first_frame[own] + 1, minlength=len(tracks.t) + 1)
            - np.bincount(tracks.last_frame[own] + 1, minlength=len(tracks.t) + 1)
        )[:-1]
        for own in (np.isclose(weights, VEHICLE_WEIGHT), weights == 1)
    )
    return on_vehicles > BLOCKING_RATIO * on_world


def _overlays(tracks: Tracks) -> np.ndarray:
    """Tracks that stay on their pixel while the image moves: watermarks, captions, a bonnet."""
    if not len(tracks.xy):
        return np.zeros(0, bool)
    starts = tracks.offsets[:-1]
    wander = (np.maximum.reduceat(tracks.xy, starts) - np.minimum.reduceat(tracks.xy, starts)).max(axis=1)
    # The lower quartile, because the image's far points move little, and they are not overlays.
    flow = np.zeros(len(tracks.t))
    for frame, seen in enumerate(tracks.spanning_each(pairwise(range(len(tracks.t)))), 1):
        if len(seen):
            steps = np.abs(tracks.at(seen, frame) - tracks.at(seen, frame - 1)).max(axis=1)
            flow[frame] = np.partition(steps, len(seen) // 4)[len(seen) // 4]
    travel = np.cumsum(flow)
    meanwhile = travel[tracks.last_frame] - travel[tracks.first_frame]
    return (wander < np.minimum(0.04 * meanwhile, 1.5 * PIXEL)) & (meanwhile > 3 * PIXEL)


def cut_points(tracks: Tracks, weights: np.ndarray, run: range, max_length: int = MAX_LENGTH) -> Points:
    first = np.maximum(tracks.first_frame, run.start)
    last = np.minimum(tracks.last_frame, run.stop - 1)
    usable = np.flatnonzero((last > first) & (weights > 0))
    # Long tracks are cut at staggered frames, so that some point always spans each cut.
    step = max_length - 1
    steps = (last - first)[usable]
    lead = np.where(steps > step, usable % step, 0)
    counts = -(-(steps + lead) // step)
    track = np.repeat(usable, counts)
    ordinal = np.arange(len(track)) - np.repeat(np.cumsum(counts) - counts, counts)
    nominal = first[track] - np.repeat(lead, counts) + ordinal * step
    begin, finish = np.maximum(nominal, first[track]), np.minimum(nominal + step, last[track])
    spans = np.stack(
        [begin - run.start, tracks.offsets[track] + begin - tracks.first_frame[track], finish - begin + 1], 1
    )
    # Two observations always agree with some depth, so they add mostly false matches, unless there is little else.
    lasting = spans[:, 2] > 2
    bridged = np.bincount(spans[lasting, 0], minlength=len(run) + MAX_LENGTH) - np.bincount(
        spans[lasting, 0] + spans[lasting, 2] - 1, minlength=len(run) + MAX_LENGTH
    )
    wanted = np.flatnonzero(lasting | (np.cumsum(bridged)[spans[:, 0]] < 100))
    order = wanted[np.argsort(spans[wanted, 0], kind="stable")]
    return Points(tracks.t[run.start : run.stop], tracks.xy, spans[order], weights[track[order]])
