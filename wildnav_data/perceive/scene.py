"""What the scene model says of a video's images."""

from dataclasses import dataclass

import numpy as np

SCENE_STRIDE_S = 2
"""The whole image is embedded at the multiples of this."""


@dataclass(frozen=True, slots=True)
class Scene:
    embedding: np.ndarray | None
    """Of the whole image: float16, of unit length. None between the strides."""


Scenes = dict[int, Scene]
"""By whole second of the video."""
