"""Run a closed-set detector in onnxruntime."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from wildnav_data.perceive.converted import open_converted
from wildnav_data.perceive.resize import input_size_px, resized
from wildnav_data.perceive.settings import MAX_SIZE_PX, PerceiveSettings
from wildnav_format.objects import Detection

MIN_SEEN_SHARE = 0.6
"""Of an image's longer side. A larger image shows the faces of people farther away, so they have to be found."""


class ModelCard(msgspec.Struct, frozen=True):
    """The graph takes `rgb` (height, width, 3) and gives scores (boxes, categories) and boxes (boxes, 4)."""

    categories: list[str]
    usual_size_px: int
    cell_px: int | None
    """For a model whose boxes slide when the image ends early in its last row or column of cells."""
    fixed_size_px: tuple[int, int] | None
    """Width and height, for a model that was trained on images stretched to one size."""


class OnnxDetector:
    def __init__(self, graph: Path, card: ModelCard, settings: PerceiveSettings) -> None:
        self._session = open_converted(graph)
        self._card = card
        self._size_px = settings.size_px
        self._min_scores = np.array([settings.min_score(category) for category in card.categories])

    def detect_all(self, images: Sequence[np.ndarray]) -> list[list[Detection]]:
        return [self.detect(rgb) for rgb in images]

    def detect(self, rgb: np.ndarray) -> list[Detection]:
        scores, boxes = self._session.run(None, {"rgb": self._resized(rgb)})
        boxes = boxes.clip(0, 1)
        solid = (boxes[:, 2:] > boxes[:, :2]).all(axis=1, keepdims=True)
        found = [
            Detection(self._card.categories[column], float(scores[row, column]), tuple(boxes[row].tolist()))
            for row, column in np.argwhere(solid & (scores >= self._min_scores))
        ]
        return sorted(found, key=lambda one: -one.score)

    def _resized(self, rgb: np.ndarray) -> np.ndarray:
        height, width = rgb.shape[:2]
        size_px = self._size_px or max(self._card.usual_size_px, min(MIN_SEEN_SHARE * max(width, height), MAX_SIZE_PX))
        size = self._card.fixed_size_px or input_size_px(width / height, size_px**2 * 9 / 16, self._card.cell_px)
        return resized(rgb, size)
