"""The detectors' common interface: load one, converting and caching it if need be, and filter its detections."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from wildnav_data.perceive.closed_set import ModelCard, OnnxDetector
from wildnav_data.perceive.converted import converted
from wildnav_data.perceive.settings import CONVERSION_VERSION, GROUNDING_DINO, PerceiveSettings, model_identity
from wildnav_format.objects import PERSON, Box, Detection

SAME_OBJECT_OVERLAP, SAME_BOX_OVERLAP = 0.4, 0.8
LIKELY_SHARE, POSSIBLE_SHARE = 0.83, 0.55
"""Of `label_score`. A detector doubts what the image cuts off, and people who hide each other."""
MIN_LIKELY_HEIGHT = 0.12
MIN_COMPANY = 3
MAX_COVERED = 0.65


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
    for one in _ranked(detections, settings.label_score, settings):
        if not any(_same_object(one, other) for other in kept):
            kept.append(one)
    return kept


def candidates(detections: Iterable[Detection], settings: PerceiveSettings) -> tuple[list[Detection], list[Detection]]:
    """Those that are labelled in any case, and those that are if they continue a track. Each object is there once.

    The first are the confident ones, with likely vehicles that are near and likely people among others.
    """
    min_score, vocabulary = POSSIBLE_SHARE * settings.label_score, settings.vocabulary
    ranked = _ranked(detections, min_score, settings)
    labelled = confident(ranked, settings)
    possible: list[Detection] = []
    people = [one for one in labelled if one.category == PERSON]
    for one in ranked:
        category, kept = vocabulary[one.category], [*labelled, *possible]
        if one.score >= settings.label_score or not category.moves or any(_same_object(one, other) for other in kept):
            continue
        # A part of something, or a box around two.
        alike = [other for other in kept if vocabulary[other.category].kind == category.kind]
        if any(max(_covered(one, other), _covered(other, one)) > MAX_COVERED for other in alike):
            continue
        is_large = one.score >= LIKELY_SHARE * settings.label_score and one.box[3] - one.box[1] >= MIN_LIKELY_HEIGHT
        # What shows between people is often taken for a truck.
        is_vehicle = category.role == "vehicle" and sum(_covered(one, other) for other in people) < MAX_COVERED / 2
        is_in_company = one.category == PERSON and len(people) >= MIN_COMPANY
        (labelled if is_large and (is_vehicle or is_in_company) else possible).append(one)
    return labelled, possible


def _ranked(detections: Iterable[Detection], min_score: float, settings: PerceiveSettings) -> list[Detection]:
    """Without the vehicles that were looked for only for their plates."""
    names = {category.name for category in settings.vocabulary}
    return sorted(
        (one for one in detections if one.score >= min_score and one.category in names), key=lambda one: -one.score
    )


def _same_object(first: Detection, second: Detection) -> bool:
    if first.category == second.category:
        return overlap(first, second) >= SAME_OBJECT_OVERLAP
    # A van may be boxed both as a car and as a truck, but a rider and a bicycle are two things.
    return PERSON not in (first.category, second.category) and overlap(first, second) >= SAME_BOX_OVERLAP


def overlap(first: Detection, second: Detection) -> float:
    """Intersection over union of two boxes."""
    shared = _shared_area(first.box, second.box)
    return shared and shared / (_area(first.box) + _area(second.box) - shared)


def _covered(one: Detection, by: Detection) -> float:
    shared = _shared_area(one.box, by.box)
    return shared and shared / _area(one.box)


def _shared_area(a: Box, b: Box) -> float:
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def prepared_model(settings: PerceiveSettings, cache_dir: Path) -> tuple[Path, ModelCard]:
    def convert(graph: Path) -> ModelCard:
        from wildnav_data.perceive.detector_export import convert_detector

        return convert_detector(settings, graph)

    labels = settings.vocabulary.closed_set_labels()
    recipe = (CONVERSION_VERSION, model_identity(settings.model), settings.precision, labels)
    return converted(cache_dir, "detector", recipe, convert, ModelCard)
