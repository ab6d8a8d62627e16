"""What a model makes of a few consecutive frames."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

PATCH_PX = 14
CONFIDENT = 0.1
"""The confidence from which a point is used, as in the models' own examples."""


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
"""From RGB pictures of `picture_size`. It raises MemoryError if they are too many for its device."""


def picture_size(aspect: float, pixels: int) -> tuple[int, int]:
    """Width and height in whole patches, within `pixels` and as near to `aspect` as that allows."""
    patches = pixels // PATCH_PX**2
    rows = math.sqrt(patches / aspect)
    shapes = [(min(round(n * aspect), patches // n), n) for n in (max(math.floor(rows), 1), math.ceil(rows))]
    across, down = min(shapes, key=lambda shape: abs(shape[0] / shape[1] - aspect))
    return across * PATCH_PX, down * PATCH_PX
