"""Runs a model over a stream of pictures in overlapping windows, and joins what agrees."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.spatial.transform import Rotation

from wildnav_data.reconstruct.learned.alignment import align
from wildnav_data.reconstruct.learned.settings import SMALLEST_WINDOW
from wildnav_data.reconstruct.learned.window import Model, Window
from wildnav_data.reconstruct.numerics.series import typical
from wildnav_format.errors import SourceError

OVERLAP = 8


@dataclass(slots=True)
class Windows:
    model: Model
    size: int
    """It halves whenever memory runs out, and stays so."""

    def over(self, pictures: Iterable[np.ndarray]) -> Iterator[tuple[int, Window]]:
        """Each window, after the number of its first picture. Only one window's pictures are held at a time."""
        coming, start, covered = iter(pictures), 0, 0
        held: list[np.ndarray] = []
        while True:
            passed = max(covered - min(OVERLAP, self.size // 2) - start, 0)
            start, held = start + passed, held[passed:]
            held += islice(coming, max(self.size - len(held), 0))
            if start + len(held) == covered:
                return
            try:
                window = self.model(held[: self.size])
            except MemoryError:
                self._shrink(min(self.size, len(held)))
                continue
            yield start, window
            covered = start + len(window)

    def _shrink(self, failed: int) -> None:
        if failed <= SMALLEST_WINDOW:
            raise SourceError(
                f"the device ran out of memory on only {failed} frames; free it, or lower reconstruct.learned.pixels"
            )
        self.size = max(failed // 2, SMALLEST_WINDOW)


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
