"""Run a prepared object detector. This needs onnxruntime alone, so workers start without torch."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from wildnav_data.perceive.model_store import ModelCard, prepared_model
from wildnav_data.perceive.objects import Detection
from wildnav_data.perceive.runtime import open_session
from wildnav_data.perceive.settings import GROUNDING_DINO, PerceiveSettings
from wildnav_data.perceive.vocabulary import PERSON
from wildnav_format.errors import UsageError

SAME_OBJECT_OVERLAP, SAME_BOX_OVERLAP = 0.4, 0.8


class Detector(Protocol):
    def detect_all(self, pictures: Sequence[np.ndarray]) -> list[list[Detection]]:
        """In each picture, objects fit for labels and doubtful people too, best first. Thread-safe, on one core."""


def prepare_detector(settings: PerceiveSettings, cache_dir: Path) -> None:
    """Download and convert a closed-set model, unless that was done before."""
    prepared_model(settings, cache_dir)


def load_detector(settings: PerceiveSettings, cache_dir: Path, device: str = "auto") -> Detector:
    """`device` is torch's name for one, and is GroundingDINO's alone: closed-set detectors run on the processor."""
    if settings.backend == GROUNDING_DINO:
        from wildnav_data.perceive.grounding.detector import load_grounding_detector

        return load_grounding_detector(settings, device)
    return OnnxDetector(*prepared_model(settings, cache_dir), settings)


def confident(detections: Iterable[Detection], settings: PerceiveSettings) -> list[Detection]:
    """The detections that are fit for labels, each object once."""
    kept: list[Detection] = []
    for one in sorted(detections, key=lambda one: -one.score):
        if one.score >= settings.label_score and not any(_same_object(one, other) for other in kept):
            kept.append(one)
    return kept


def _same_object(first: Detection, second: Detection) -> bool:
    if first.category == second.category:
        return overlap(first, second) >= SAME_OBJECT_OVERLAP
    # A van may be boxed both as a car and as a truck, but a rider and a bicycle are two things.
    return PERSON not in (first.category, second.category) and overlap(first, second) >= SAME_BOX_OVERLAP


def overlap(first: Detection, second: Detection) -> float:
    """Intersection over union of two boxes."""
    a, b = first.box, second.box
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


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
        self._least_scores = np.array([settings.least_score(category) for category in card.categories])

    def detect_all(self, pictures: Sequence[np.ndarray]) -> list[list[Detection]]:
        return [self.detect(rgb) for rgb in pictures]

    def detect(self, rgb: np.ndarray) -> list[Detection]:
        scores, boxes = self._session.run(None, {"rgb": self._resized(rgb)})
        boxes = boxes.clip(0, 1)
        solid = (boxes[:, 2:] > boxes[:, :2]).all(axis=1, keepdims=True)
        found = [
            Detection(self._card.categories[column], float(scores[row, column]), tuple(boxes[row].tolist()))
            for row, column in np.argwhere(solid & (scores >= self._least_scores))
        ]
        return sorted(found, key=lambda one: -one.score)

    def _resized(self, rgb: np.ndarray) -> np.ndarray:
        height, width = rgb.shape[:2]
        size = self._card.fixed_size_px or input_size_px(width / height, self._area_px, self._card.cell_px)
        return resized(rgb, size)


def resized(rgb: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    return cv2.resize(rgb, size_px, interpolation=cv2.INTER_AREA if size_px[0] < rgb.shape[1] else cv2.INTER_LINEAR)


def input_size_px(aspect: float, area_px: float, cell_px: int | None) -> tuple[int, int]:
    """A width and height of about this aspect and area, so that pictures of all shapes cost about the same."""
    elongation = max(aspect, 1 / aspect)
    short = max(round(math.sqrt(area_px / elongation)), 1)
    long = round(short * elongation)
    if cell_px:
        # The last cells are full along the picture and three quarters full across it, as at 384 x 216.
        short = max(math.ceil(short / cell_px - 0.25), 1) * cell_px - cell_px // 4
        long = round(min(short * elongation, area_px / cell_px * 2) / cell_px) * cell_px
    return (long, short) if aspect >= 1 else (short, long)
