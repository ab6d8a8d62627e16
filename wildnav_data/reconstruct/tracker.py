"""Follows points through a clip's frames."""

import math

import cv2
import numpy as np

from wildnav_data.reconstruct import features, optical_flow
from wildnav_data.reconstruct.numerics import kernel
from wildnav_data.reconstruct.settings import ReconstructSettings
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_format.camera import Lens

MIN_CORNER_STRENGTH = 1e-5
MIN_CORRELATION = 0.75
"""The correlation below which a point is lost."""
STALE_CORRELATION = 0.9
"""The correlation below which its template is taken afresh."""
MAX_STRETCH = 0.45
MAX_CORRECTION_PX = 3.0
MOVING_CHANGE, HELD_CHANGE, RELEASED_CHANGE = 3.0, 0.2, 1.5
"""Mean differences of grey levels. A held image still changes a little wherever the codec starts afresh."""
THUMBNAIL_SIZE = (32, 18)
EDGE_INTERVAL_S = 0.5
BATCH = 16
"""Frames tracked in one go. Taking turns frame by frame, the decoder and the tracker empty each other's CPU caches."""


class Tracker:
    """Pyramidal flow at half size finds each point roughly; its patch then pins it down."""

    def __init__(self, width: int, height: int, settings: ReconstructSettings) -> None:
        shrink = math.sqrt(settings.pixels / (width * height))
        self.size = (2 * round(width * shrink / 2), 2 * round(height * shrink / 2))
        self._aspect = width / height
        self._cell_px = round(math.sqrt(settings.pixels / settings.points))
        capacity = 3 * math.prod(side // self._cell_px + 1 for side in self.size)
        # Points live in slots, so that their templates are never copied. `_live` lists the slots in use, oldest first.
        self._live = np.empty(0, np.int64)
        self._ids = np.zeros(capacity, np.int32)
        self._xy = np.zeros((capacity, 2), np.float32)
        self._flow = np.zeros((capacity, 2), np.float32)
        self._warps = np.zeros((capacity, 4), np.float32)
        self._templates = np.zeros((capacity, optical_flow.TEMPLATE), np.float32)
        self._track_count = 0
        self._waiting: list[tuple[float, np.ndarray, bool]] = []
        self._held = self._was_moving = False
        self._half: np.ndarray = np.empty((0, 0), np.uint8)
        self._pyramid: optical_flow.Pyramid = ()
        self._times: list[float] = []
        self._damaged: list[bool] = []
        self._thumbnails: list[np.ndarray] = []
        self._detail: list[float] = []
        self._seen_ids = [np.empty(0, np.int32)]
        self._seen_xy = [np.empty((0, 2), np.float32)]
        self._edges = [np.empty((0, 5), np.float32)]

    def add(self, t: float, grey: np.ndarray, damaged: bool) -> None:
        self._waiting.append((t, grey.copy(), damaged))
        if len(self._waiting) == BATCH:
            self._track_waiting()

    def _track_waiting(self) -> None:
        for frame in self._waiting:
            self._track(*frame)
        self._waiting.clear()

    def _track(self, t: float, grey: np.ndarray, damaged: bool) -> None:
        half = cv2.pyrDown(grey)
        change = cv2.norm(half, self._half, cv2.NORM_L1) / half.size if self._times else 0.0
        # Nothing that moves stops dead, so an image held after motion is left out: it is a gap, not a stop.
        self._held = self._was_moving and change < (RELEASED_CHANGE if self._held else HELD_CHANGE)
        if self._held:
            return
        followed = len(self._live)
        image, pyramid = optical_flow.smoothed(grey), optical_flow.pyramid(half)
        if followed:
            self._follow(image, half, pyramid)
        self._was_moving = change > MOVING_CHANGE and len(self._live) > followed / 2
        self._replenish(image, grey)
        if not self._times or round(t, 1) // EDGE_INTERVAL_S > round(self._times[-1], 1) // EDGE_INTERVAL_S:
            edges = features.straight_edges(cv2.extractChannel(image, 0), optical_flow.SUBLEVELS)
            ends = self._centred(edges.reshape(-1, 2)).reshape(-1, 4)
            self._edges.append(np.insert(ends, 0, len(self._times), axis=1))
        self._half, self._pyramid = half, pyramid
        self._times.append(t)
        self._damaged.append(damaged)
        self._thumbnails.append(cv2.resize(cv2.pyrDown(half), THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA))
        self._detail.append(cv2.norm(half[:, 1:], half[:, :-1], cv2.NORM_L2SQR) / half.size)
        self._seen_ids.append(self._ids[self._live])
        self._seen_xy.append(self._xy[self._live])

    def tracks(self) -> Tracks:
        self._track_waiting()
        ids = np.concatenate(self._seen_ids)
        frames = np.repeat(np.arange(-1, len(self._times)), [len(seen) for seen in self._seen_ids])
        lengths = np.bincount(ids)
        order = np.argsort(ids, kind="stable")
        order = order[lengths[ids[order]] > 1]
        offsets = np.concatenate([[0], np.cumsum(lengths[lengths > 1])])
        return Tracks(
            aspect=self._aspect,
            t=np.array(self._times),
            damaged=np.array(self._damaged, bool),
            thumbnails=np.array(self._thumbnails, np.uint8).reshape(-1, *THUMBNAIL_SIZE[::-1]),
            detail=np.array(self._detail),
            first_frame=frames[order[offsets[:-1]]],
            offsets=offsets,
            xy=self._centred(np.concatenate(self._seen_xy)[order]),
            edges=np.concatenate(self._edges),
        )

    def _centred(self, pixels: np.ndarray) -> np.ndarray:
        return (((pixels + 0.5) / self.size - 0.5) * Lens(self._aspect, 1).extent).astype(np.float32)

    def _follow(self, image: np.ndarray, half: np.ndarray, pyramid: optical_flow.Pyramid) -> None:
        live = self._live
        found = self._match(image, pyramid, live, self._flow[live])
        if found.mean() < 0.5:
            # A jolt, or the first step: the last flow says nothing, so start from the whole image's shift.
            shift, _ = cv2.phaseCorrelate(self._half.astype(np.float32), half.astype(np.float32))
            missing = live[~found]
            found[~found] = self._match(
                image, pyramid, missing, np.tile(2 * np.array(shift, np.float32), (len(missing), 1))
            )
        # Where neighbours were found, their flow is a better start than the point's own past.
        known, missing = live[found], live[~found]
        if len(known) and len(missing):
            seeds = features.nearby_median(self._xy[missing], self._xy[known] - self._flow[known], self._flow[known])
            found[~found] = self._match(image, pyramid, missing, seeds)
        self._live = live[found]

    def _match(
        self, image: np.ndarray, pyramid: optical_flow.Pyramid, slots: np.ndarray, seeds: np.ndarray
    ) -> np.ndarray:
        """Move the points that can be found near their seeds, and say which those are."""
        before = self._xy[slots]
        rough = optical_flow.lucas_kanade(self._pyramid, pyramid, before / 2, (before + seeds) / 2)
        xy, warps, correlation = optical_flow.align(image, 2 * rough, slots, self._templates, self._warps)
        found, stale = _accept(slots, 2 * rough, xy, warps, correlation, self._xy, self._flow, self._warps)
        optical_flow.capture(image, self._xy, stale, self._templates, self._warps)
        return found

    def _replenish(self, image: np.ndarray, grey: np.ndarray) -> None:
        strength = features.corner_strength(grey)
        keep, corners = features.replenish(
            strength, self._xy[self._live], self._cell_px, optical_flow.RADIUS + 3, MIN_CORNER_STRENGTH
        )
        live = self._live[keep]
        free = np.ones(len(self._ids), bool)
        free[live] = False
        fresh = np.flatnonzero(free)[: len(corners)]
        self._xy[fresh] = corners
        self._flow[fresh] = features.nearby_median(corners, self._xy[live], self._flow[live])
        self._ids[fresh] = self._track_count + np.arange(len(fresh))
        self._track_count += len(fresh)
        optical_flow.capture(image, self._xy, fresh, self._templates, self._warps)
        self._live = np.concatenate([live, fresh])


@kernel
def _accept(
    slots: np.ndarray,
    rough: np.ndarray,
    new_xy: np.ndarray,
    new_warps: np.ndarray,
    correlation: np.ndarray,
    xy: np.ndarray,
    flow: np.ndarray,
    warps: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Write the good matches into their slots. Gives which they are, and the slots whose templates are stale."""
    found, stale = np.zeros(len(slots), np.bool_), np.zeros(len(slots), np.bool_)
    for i, slot in enumerate(slots):
        stretch = max(abs(new_warps[i, 0] - 1), abs(new_warps[i, 1]), abs(new_warps[i, 2]), abs(new_warps[i, 3] - 1))
        correction = max(abs(new_xy[i, 0] - rough[i, 0]), abs(new_xy[i, 1] - rough[i, 1]))
        if correlation[i] > MIN_CORRELATION and correction < MAX_CORRECTION_PX and stretch < 1:
            found[i], stale[i] = True, correlation[i] < STALE_CORRELATION or stretch > MAX_STRETCH
            for axis in range(2):
                xy[slot, axis], flow[slot, axis] = new_xy[i, axis], new_xy[i, axis] - xy[slot, axis]
            for n in range(4):
                warps[slot, n] = new_warps[i, n]
    return found, slots[stale]
