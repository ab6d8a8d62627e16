"""The detectors' common interface: load one, converting and caching it if need be, and filter its detections."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from wildnav_data.perceive.closed_set import ModelCard, OnnxDetector
from wildnav_data.perceive.converted import converted
from wildnav_data.perceive.settings import CONVERSION_VERSION, GROUNDING_DINO, PerceiveSettings, model_identity
from wildnav_format.objects import PERSON, Detection

SAME_OBJECT_OVERLAP, SAME_BOX_OVERLAP = 0.4, 0.8


class Detector(Protocol):
    def detect_all(self, images: Sequence[np.ndarray]) -> list[list[Detection]]:
        """In each image, objects fit for labels and doubtful people too, best first. Thread-safe, on one core."""


def load_detector(settings: PerceiveSettings, cache_dir: Path, device: str = "auto") -> Detector:
    """`device` is torch's name for one, and is GroundingDINO's alone: closed-set detectors run on the processor."""
    if settings.backend == GROUNDING_DINO:
        from wildnav_data.perceive.grounding_dino import load_grounding_detector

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


def prepared_model(settings: PerceiveSettings, cache_dir: Path) -> tuple[Path, ModelCard]:
    def convert(graph: Path) -> ModelCard:
        from wildnav_data.perceive.detector_export import convert_detector

        return convert_detector(settings, graph)

    labels = settings.vocabulary.closed_set_labels()
    recipe = (CONVERSION_VERSION, model_identity(settings.model), settings.precision, labels)
    return converted(cache_dir, "detector", recipe, convert, ModelCard)
