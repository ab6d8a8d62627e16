"""Run a pose model over a stream of images in overlapping windows, and join the windows that agree."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from scipy.spatial.transform import Rotation

from wildnav_data.reconstruct.series import typical
from wildnav_data.reconstruct.settings import MIN_WINDOW
from wildnav_format.errors import SourceError

PATCH_PX = 14
CONFIDENT = 0.1
"""The confidence from which a point is used, as in the models' own examples."""

PROBE_FRAMES = 8
PROBE_EVERY = 32

MIN_PIXELS = 50
MAX_DEPTH_SPREAD = 0.15
"""The median disagreement about a pixel's depth, as a share of it."""
MAX_TURN_RAD = np.radians(2)
MAX_SLIP = 0.15
MIN_TRAVEL_M = 1.5
"""Less counts as this much, or the jitter of a camera that waits would end its segment."""

OVERLAP = 8


@dataclass(frozen=True, slots=True)
class Window:
    """Per frame, in a world of the window's own. Lengths are the model's guess at metres."""

    world_from_camera: np.ndarray
    centres: np.ndarray
    points: np.ndarray
    """(frames, pixels, 3) in the camera's axes, for the same pixels in every frame. NaN where the model is unsure."""

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, frames: slice) -> "Window":
        return Window(self.world_from_camera[frames], self.centres[frames], self.points[frames])

    def moved(self, scale: float, rotation: np.ndarray, shift: np.ndarray) -> "Window":
        return Window(rotation @ self.world_from_camera, scale * self.centres @ rotation.T + shift, scale * self.points)

    def log_depth_ratios(self, other: "Window") -> np.ndarray:
        """Over the pixels that both are sure of. They must hold the same frames."""
        ratios = np.log(self.points[..., 2] / other.points[..., 2])
        return ratios[np.isfinite(ratios)]


Model = Callable[[Sequence[np.ndarray]], Window]
"""From RGB images of `image_size`. It raises MemoryError if they are too many for its device."""


def image_size(aspect: float, pixels: int) -> tuple[int, int]:
    """Width and height in whole patches, within `pixels` and as near to `aspect` as that allows."""
    patches = pixels // PATCH_PX**2
    rows = math.sqrt(patches / aspect)
    shapes = [(min(round(n * aspect), patches // n), n) for n in (max(math.floor(rows), 1), math.ceil(rows))]
    across, down = min(shapes, key=lambda shape: abs(shape[0] / shape[1] - aspect))
    return across * PATCH_PX, down * PATCH_PX


@dataclass(frozen=True, slots=True)
class Scaled:
    """Metres for a model that has none: `metric` sees a few short stretches, and its depths scale the window."""

    shape: Model
    metric: Model

    def __call__(self, images: Sequence[np.ndarray]) -> Window:
        window, log_scales = self.shape(images), []
        for start in range(0, max(len(images) - PROBE_FRAMES, 0) + 1, PROBE_EVERY):
            probe = slice(start, start + PROBE_FRAMES)
            if len(ratios := self.metric(images[probe]).log_depth_ratios(window[probe])):
                log_scales.append(np.median(ratios))
        scale = np.exp(typical(np.array(log_scales))) if log_scales else np.nan
        return window.moved(scale, np.eye(3), np.zeros(3))


@dataclass(frozen=True, slots=True)
class Alignment:
    scale: float
    rotation: np.ndarray
    shift: np.ndarray
    slip: float
    """How far the two disagree about the cameras' positions, as a share of the travel between them."""


def align(old: Window, new: Window) -> Alignment | None:
    """The similarity from `new`'s world to `old`'s, or None unless they agree about most frames and pixels.

    Scale comes from depth and rotation from the cameras' axes, as a short straight walk's positions fix neither.
    """
    ratios = old.log_depth_ratios(new)
    if len(ratios) < MIN_PIXELS or np.median(np.abs(ratios - np.median(ratios))) > MAX_DEPTH_SPREAD:
        return None
    scale = float(np.exp(np.median(ratios)))
    turns = Rotation.from_matrix(old.world_from_camera @ new.world_from_camera.transpose(0, 2, 1))
    gaps = np.array([(turns * turn.inv()).magnitude() for turn in turns])
    agreeing = gaps[np.median(gaps, axis=1).argmin()] < MAX_TURN_RAD
    if agreeing.mean() < 0.75:
        return None
    rotation = turns[agreeing].mean().as_matrix()
    shifts = old.centres - scale * new.centres @ rotation.T
    shift = np.median(shifts, axis=0)
    travel = max(float(np.linalg.norm(old.centres[-1] - old.centres[0])), scale * MIN_TRAVEL_M)
    # A wrong speed leaves the middle frames in place, and those at this percentile off by 3/8 of it.
    slip = float(np.percentile(np.linalg.norm(shifts - shift, axis=1), 70) / (3 / 8 * travel))
    return Alignment(scale, rotation, shift, slip) if slip < MAX_SLIP else None


@dataclass(slots=True)
class Windows:
    """Runs a model over several streams, from any threads. A stream's windows do not depend on the other streams."""

    model: Model
    size: int
    """Each stream starts with this, and halves its own whenever memory runs out."""
    _failed_sizes: list[int] = field(default_factory=list)

    def over(self, images: Iterable[np.ndarray]) -> Iterator[tuple[int, Window]]:
        """Each window, after the number of its first image. Only one window's images are held at a time."""
        coming, size, start, covered = iter(images), self.size, 0, 0
        held: list[np.ndarray] = []
        while True:
            passed = max(covered - min(OVERLAP, size // 2) - start, 0)
            start, held = start + passed, held[passed:]
            held += islice(coming, max(size - len(held), 0))
            if start + len(held) == covered:
                return
            if (window := self._attempt(held[:size])) is None:
                size = max(min(size, len(held)) // 2, MIN_WINDOW)
            else:
                yield start, window
                covered = start + len(window)

    def _attempt(self, images: Sequence[np.ndarray]) -> Window | None:
        """None if they are too many for the device. A size that has failed is not tried again."""
        if len(images) < min(self._failed_sizes, default=math.inf):
            try:
                return self.model(images)
            except MemoryError:
                if len(images) <= MIN_WINDOW:
                    raise SourceError(
                        f"the device ran out of memory on only {len(images)} frames; free it, or lower "
                        "reconstruct.learned.pixels"
                    ) from None
                self._failed_sizes.append(len(images))
        return None


@dataclass(frozen=True, slots=True)
class Stitched:
    """Consecutive frames in one world, in metres."""

    start: int
    frames: Window
    slip: np.ndarray
    """Per frame, from the alignments around it."""


def stitch(windows: Iterable[tuple[int, Window]]) -> Iterator[Stitched]:
    """Where two windows disagree, either may be wrong, so the frames that they share go to neither."""
    chain: _Chain | None = None
    disputed_until = 0
    for start, window in windows:
        sound = np.isfinite(window.world_from_camera).all() and np.isfinite(window.centres).all()
        if chain and not (sound and chain.extend(start, window)):
            yield from chain.finish(disputed_until, start)
            disputed_until, chain = chain.stop, None
        if not sound:
            disputed_until = start + len(window)
        elif not chain:
            chain = _Chain(start, window)
    if chain:
        yield from chain.finish(disputed_until, chain.stop)


class _Chain:
    """Windows in the world and scale of the first."""

    def __init__(self, start: int, window: Window) -> None:
        self._start, self.stop = start, start + len(window)
        self._settled: list[Window] = []
        self._last = window
        self._log_scales = [0.0]
        self._slips: dict[float, float] = {}

    def extend(self, start: int, window: Window) -> bool:
        shared = self.stop - start
        found = align(self._last[-shared:], window[:shared])
        if found:
            self._settled.append(self._last[:-shared])
            self._last = _fade(self._last[-shared:], window.moved(found.scale, found.rotation, found.shift))
            self._log_scales.append(np.log(found.scale))
            self._slips[start + shared / 2] = found.slip
            self.stop = start + len(window)
        return found is not None

    def finish(self, start: int, stop: int) -> Iterator[Stitched]:
        """Every window has its say about the metre. A lone one that its neighbour disputes is dropped."""
        start, parts = max(start, self._start), [*self._settled, self._last]
        if stop > start and (self._slips or stop - start == len(self._last)):
            whole = Window(*(np.concatenate([getattr(part, name) for part in parts]) for name in Window.__slots__))
            metric = whole.moved(np.exp(-typical(np.array(self._log_scales))), np.eye(3), np.zeros(3))
            slips = self._slips or {start: 0.0}
            slip = np.interp(range(start, stop), list(slips), list(slips.values()))
            yield Stitched(start, metric[start - self._start : stop - self._start], slip)


def _fade(old: Window, new: Window) -> Window:
    """`new`, with its first poses eased in from `old`'s, so that the seam is no jolt."""
    shared, turned, centres = len(old), new.world_from_camera.copy(), new.centres.copy()
    share = np.linspace(1, 0, shared + 2)[1:-1, None]
    back = Rotation.from_matrix(old.world_from_camera @ turned[:shared].transpose(0, 2, 1)).as_rotvec()
    turned[:shared] = Rotation.from_rotvec(share * back).as_matrix() @ turned[:shared]
    centres[:shared] += share * (old.centres - centres[:shared])
    return Window(turned, centres, new.points)
