"""Find the camera's own view in a video's images: without black bars, a blurred fill or a second eye.

Each measure looks in upright grey images for something that no scene has by itself. Files seldom declare these things,
and a declaration outlives the edit that undoes it, so it only lowers the evidence that is needed.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, product, tee
from typing import NamedTuple

import cv2
import numpy as np

from wildnav_data.video.bars import find_bars
from wildnav_data.video.info import WHOLE, Box
from wildnav_format.errors import SourceError

MIN_AGREEING_SHARE = 0.7
MIN_DETAIL = 0.3  # in grey levels

EYE_PX, GRID = 128, 6
MAX_DISPARITY_PX, MAX_MISALIGNMENT_PX = 10, 1
MIN_EYE_LIKENESS, MIN_DECLARED_EYE_LIKENESS = 0.5, 0.35
SQUEEZED_ASPECTS = (16 / 9, 4 / 3, 3 / 4, 9 / 16)
EYE_ASPECTS = (*SQUEEZED_ASPECTS, 16 / 10, 3 / 2)
ASPECT_TOLERANCE = 0.04

FILL_PX = 640
MIN_FILL_SHARE, MIN_SHARP_SHARE = 0.05, 0.2
EDGE_PX, BAND_PX = 4, 16
MIN_DETAIL_RATIO, MIN_EDGE_RATIO = 1.5, 2.5

PANORAMA_PX = (512, 128)
MIN_SEAM_LIKENESS = 0.4
MAX_POLE_DETAIL = 0.45


Test = Callable[[np.ndarray], bool | None]
"""None stands for an image that is too blank to tell."""


class View(NamedTuple):
    box: Box = WHOLE
    widening: float = 1.0
    """Undoes a squeeze, such as that of two eyes into the room of one."""
    is_panorama: bool = False


class Declared(NamedTuple):
    stereo_axis: int | None = None
    """1 for side by side, 0 for one above the other."""
    is_equirectangular: bool = False


class _Samples:
    """A part of each sample. They are decoded when first needed, and once."""

    def __init__(self, greys: Iterable[np.ndarray], size: tuple[int, int], glance: int) -> None:
        self._greys, self.glance = greys, glance
        self.left, self.top, self.width, self.height = 0, 0, *size

    def __iter__(self) -> Iterator[np.ndarray]:
        self._greys, greys = tee(self._greys)
        return (grey[self.top :, self.left :][: self.height, : self.width] for grey in greys)

    def trim(self, columns: int, rows: int) -> None:
        self.left, self.width = self.left + columns, self.width - 2 * columns
        self.top, self.height = self.top + rows, self.height - 2 * rows

    def agree(self, shows: Test, hints: Test | None = None) -> bool:
        """`hints` is a laxer test, for the glance."""
        if all((hints or shows)(grey) is False for grey in islice(self, self.glance)):
            return False
        votes = [vote for vote in map(shows, self) if vote is not None]
        return bool(votes) and sum(votes) >= MIN_AGREEING_SHARE * len(votes)


def find_view(
    greys: Iterable[np.ndarray], size: tuple[int, int], pixel_aspect: float, declared: Declared, glance: int
) -> View:
    """`greys` are samples of that width and height, from all over the video.

    No further one is decoded if the first `glance` of them show a plain view.
    """
    samples = _Samples(greys, size, glance)
    axis = _keep_one_eye(samples, declared)
    bars = find_bars(samples)
    samples.trim(*bars)
    if axis is None and any(bars):  # they may lie around the pair, and not around each eye
        axis = _keep_one_eye(samples, declared)
    is_panorama = samples.agree(_has_poles if declared.is_equirectangular else _is_equirectangular, _has_poles)
    columns = _fill_px(samples)
    rows = 0 if columns else _fill_px(samples, is_transposed=True)
    samples.trim(columns, rows)
    edges = samples.left, samples.top, samples.left + samples.width, samples.top + samples.height
    box = Box(*(edge / side for edge, side in zip(edges, size * 2, strict=True)))
    if axis is not None and not is_panorama:
        return View(box, _widening(pixel_aspect * samples.width / samples.height, axis))
    # FFmpeg, asked to stretch a video into its own fill, declares pixels that give the whole the video's shape.
    is_misdeclared = abs(pixel_aspect * (box.bottom - box.top) / (box.right - box.left) - 1) <= ASPECT_TOLERANCE
    return View(box, 1 / pixel_aspect if is_misdeclared and (columns or rows) else 1.0, is_panorama)


def _keep_one_eye(samples: _Samples, declared: Declared) -> int | None:
    """Returns the axis along which the eyes lie, if the images are stereo pairs."""
    for axis in (1, 0):

        def shows_pair(grey: np.ndarray, axis: int = axis) -> bool | None:
            least = MIN_DECLARED_EYE_LIKENESS if axis == declared.stereo_axis else MIN_EYE_LIKENESS
            return None if (likeness := eye_likeness(grey, axis)) is None else likeness >= least

        if samples.agree(shows_pair):
            samples.width, samples.height = samples.width // (1 + axis), samples.height // (2 - axis)
            return axis
    return None


def eye_likeness(grey: np.ndarray, axis: int) -> float | None:
    """How well the patches of one half are found in the other, a little to the side: their median correlation.

    Only corners count, since a horizon or a pole looks the same all along. A repeated pattern has the same corners
    everywhere, so the halves must also be alike as wholes.
    """
    eyes = np.split(_resized(grey, EYE_PX * (1 + axis), EYE_PX * (2 - axis)), 2, axis)
    first, second = (cv2.Sobel(eye, -1, 1, 1, ksize=5, scale=1 / 32) for eye in eyes)
    across, down = MAX_DISPARITY_PX, MAX_MISALIGNMENT_PX
    width, height = (EYE_PX - 2 * across) // GRID, (EYE_PX - 2 * down) // GRID
    scores = []
    for top, left in product(range(0, GRID * height, height), range(0, GRID * width, width)):
        patch = first[top + down :, left + across :][:height, :width]
        window = second[top:, left:][: height + 2 * down, : width + 2 * across]
        if patch.std() > MIN_DETAIL:
            scores.append(cv2.matchTemplate(window, patch, cv2.TM_CCOEFF_NORMED).max())
    if len(scores) < GRID:
        return None
    one, other = (_resized(eye, GRID, GRID) for eye in eyes)
    return min(float(np.median(scores)), _correlation(*(eye - eye.mean(axis, keepdims=True) for eye in (one, other))))


def _widening(eye_aspect: float, axis: int) -> float:
    """Whichever gives the eye a camera's usual shape."""
    for widening, usual in (2.0 if axis else 0.5, SQUEEZED_ASPECTS), (1.0, EYE_ASPECTS):
        if any(abs(widening * eye_aspect / aspect - 1) <= ASPECT_TOLERANCE for aspect in usual):
            return widening
    raise SourceError(
        "it is a stereo pair whose eyes have no usual shape, so they may be squeezed, or VR180; "
        "export one eye as a flat video"
    )


def _fill_px(samples: _Samples, is_transposed: bool = False) -> int:
    """The width of a blurred fill on each side, or 0.

    Fog, darkness and a shallow focus fade. A fill ends in a straight edge, at the same place on both sides.
    """

    def profiles_of(grey: np.ndarray) -> np.ndarray:
        return _column_profiles(grey.T if is_transposed else grey)

    glanced = (profiles_of(grey) for grey in islice(samples, samples.glance))
    if not any(detail.mean() < MIN_DETAIL / 10 or _fill_edge(step) for detail, step in glanced):
        return 0
    detail, step = np.mean(list(map(profiles_of, samples)), axis=0)
    if not ((edge := _fill_edge(step)) and _is_blurred_before(edge, detail) and _is_blurred_before(edge, detail[::-1])):
        return 0
    share = (edge + 1.5) / len(step)  # the columns at the edge are a mix of both
    return round(share * (samples.height if is_transposed else samples.width))


def _column_profiles(grey: np.ndarray) -> np.ndarray:
    """The fine detail in each column, and the step across it that most rows have. Quantiles pass over captions."""
    scale = min(1, FILL_PX / grey.shape[1])
    small = _resized(grey, round(grey.shape[1] * scale), max(8, round(grey.shape[0] * scale)))
    detail = np.quantile(abs(np.diff(small, 2, axis=0))[::2], 0.75, axis=0)
    step = np.quantile(abs(small[::2, 2:] - small[::2, :-2]), 0.4, axis=0)
    return np.stack([detail, np.pad(step, 1)])


def _fill_edge(step: np.ndarray) -> int:
    """How far from both sides a step stands out, or 0."""
    first, last = max(int(MIN_FILL_SHARE * len(step)), 2 * EDGE_PX), int(len(step) * (1 - MIN_SHARP_SHARE) / 2)
    if first >= last:
        return 0
    edge = first + int(np.argmax(np.minimum(step, step[::-1])[first:last]))
    stands_out = (
        side[edge - 1 : edge + 2].max() > MIN_EDGE_RATIO * (side[: edge - EDGE_PX][-BAND_PX:].mean() + MIN_DETAIL)
        for side in (step, step[::-1])
    )
    return edge if all(stands_out) else 0


def _is_blurred_before(edge: int, detail: np.ndarray) -> bool:
    """Both beside the edge and as a whole."""
    fill, sharp = detail[: edge - EDGE_PX] + MIN_DETAIL / 3, detail[edge + EDGE_PX : -edge]
    ratios = sharp[:BAND_PX].mean() / fill[-BAND_PX:].mean(), np.median(sharp) / np.quantile(fill, 0.75)
    return min(ratios) > MIN_DETAIL_RATIO


def _has_poles(grey: np.ndarray) -> bool | None:
    """Whether its top and bottom rows could each show one point."""
    small = _resized(grey, *PANORAMA_PX)
    across = abs(small[:, 2:] - small[:, :-2]).mean(axis=1)
    middle = across[len(across) // 4 : -len(across) // 4].mean()
    return None if middle < MIN_DETAIL else bool(max(across[0], across[-1]) < MAX_POLE_DETAIL * middle)


def _is_equirectangular(grey: np.ndarray) -> bool | None:
    """It has poles, and its left edge goes on where its right edge ends."""
    down = np.diff(_resized(grey, *PANORAMA_PX), axis=0)[4:-4]
    # A symmetric street, or a bare horizon, is just as alike further in.
    at_edges, *further_in = (_correlation(down[:, inset], down[:, -1 - inset]) for inset in (0, 16, 24, 32, 40))
    return _has_poles(grey) and bool(at_edges - np.mean(further_in) > MIN_SEAM_LIKENESS)


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Near 0 where there is too little detail to tell."""
    return float(np.vdot(one, other) / (np.linalg.norm(one) * np.linalg.norm(other) + MIN_DETAIL**2 * one.size))


def _resized(grey: np.ndarray, width: int, height: int) -> np.ndarray:
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
