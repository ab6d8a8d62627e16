"""Run a closed-set detector in onnxruntime: on one core, without telemetry, and without torch."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from wildnav_data.perceive.resize import input_size_px, resized
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_format.errors import UsageError
from wildnav_format.objects import Detection

# The library reads this as it loads, before disable_telemetry_events could be called.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()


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
        try:
            self._session = open_session(graph)
        except Exception as error:  # onnxruntime's errors have no common base.
            raise UsageError(
                f"The converted detector cannot be read: {error}\nDelete {graph.parent} and it will be made again."
            ) from error
        self._card = card
        self._area_px = (settings.size_px or card.usual_size_px) ** 2 * 9 / 16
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
        size = self._card.fixed_size_px or input_size_px(width / height, self._area_px, self._card.cell_px)
        return resized(rgb, size)


def open_session(graph: Path | bytes) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(graph, _options(), providers=["CPUExecutionProvider"])


def simplify(graph: Path, simplified: Path) -> None:
    """Fold constants and batch norms. The result suits any processor, unlike that of the higher levels."""
    options = _options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(simplified)
    onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return options
