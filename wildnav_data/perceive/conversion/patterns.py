"""Made-up pictures with the contrasts of real ones, so that a converted model depends on nobody's footage."""

import cv2
import numpy as np

LEAF_COUNT = 1500


def dead_leaves(seed: int, width: int, height: int) -> np.ndarray:
    """Overlapping shapes whose sizes follow a power law: the classic model of the statistics of photographs."""
    rng = np.random.default_rng(seed)
    canvas = np.full((2 * height, 2 * width, 3), 128, np.uint8)
    brightness, contrast, saturation = rng.uniform((70, 40, 10), (160, 80, 50))
    for radius in np.minimum(6 / np.sqrt(np.sort(rng.uniform(1e-4, 1, LEAF_COUNT))), 300):
        colour = np.clip(rng.normal(brightness, contrast) + rng.normal(0, saturation, 3), 0, 255).tolist()
        centre = rng.uniform(0, (2 * width, 2 * height))
        half = radius * np.exp(rng.normal(0, 0.8)) ** np.array([1, -1])
        match rng.integers(3):
            case 0:
                cv2.ellipse(canvas, (centre.tolist(), (2 * half).tolist(), rng.uniform(0, 180)), colour, -1)
            case 1:
                first, second = np.array([centre - half, centre + half], np.int32).tolist()
                cv2.rectangle(canvas, first, second, colour, -1)
            case _:
                cv2.fillPoly(canvas, [rng.normal(centre, radius, (3, 2)).astype(np.int32)], colour)
    return cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)
