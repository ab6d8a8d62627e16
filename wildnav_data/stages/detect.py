"""Detect objects in one image a second, with DETR or GroundingDINO."""

from collections.abc import Sequence

import numpy as np

from wildnav_data.perceive.plated import with_vehicles
from wildnav_data.perceive.settings import CONVERSION_VERSION, GROUNDING_DINO, model_identity
from wildnav_data.pipeline.cache import models_folder
from wildnav_data.pipeline.executor import Resources
from wildnav_data.pipeline.stage import Detector, Footage, Image
from wildnav_data.settings import Settings
from wildnav_format.objects import Detection, Detections
from wildnav_format.schema import Video

MIN_PERSON_SCORE, MIN_SCORE = 0.01, 0.05
"""People and other things are cached down to these scores, so that other thresholds redo no detection."""


class Detect(Detector):
    name = "detect"
    version = 2
    reads = ("perceive.backend", "perceive.model", "perceive.precision", "perceive.size_px")
    is_thread_safe = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._vocabulary = with_vehicles(settings.perceive.vocabulary)
        self._min_scores = {
            "blur_score": min(settings.perceive.blur_score, MIN_PERSON_SCORE),
            "label_score": min(settings.perceive.label_score, MIN_SCORE),
        }
        if uses_grounding_dino(settings):
            self.resources = Resources(gpus=1)
            self.batch_size = settings.perceive.batch_pictures
            self.timeout_factor = 5  # without a GPU, an image can take more than a minute

    def applies(self, video: Video) -> bool:
        return self.settings.perceive.detect

    def depends_on(self, video: Video) -> object:
        """A category's size or role does not decide the detector's answers."""
        words = [(each.name, each.prompts, each.synonyms) for each in self._vocabulary]
        return words, self._min_scores, CONVERSION_VERSION

    def local_files(self) -> object:
        model = self.settings.perceive.model
        return None if (identity := model_identity(model)) == model else identity

    def setup(self) -> None:
        from wildnav_data.perceive.detector import load_detector

        settings = self.settings.perceive.model_copy(update=self._min_scores | {"vocabulary": self._vocabulary})
        self._detector = load_detector(settings, models_folder(), self.settings.device)

    def process(self, footage: Footage, images: Sequence[Image]) -> Sequence[object]:
        return self.detect([image.rgb for image in images])

    def detect(self, images: Sequence[np.ndarray]) -> Sequence[list[Detection]]:
        return self._detector.detect_all(images)


def uses_grounding_dino(settings: Settings) -> bool:
    return settings.perceive.detect and settings.perceive.backend == GROUNDING_DINO


def confident_detections(footage: Footage, start_s: float, end_s: float) -> Detections:
    """Those of all detectors that are fit for labels, from the clips that own a second of the range."""
    from wildnav_data.perceive.detector import confident

    found = all_detections(footage, start_s, end_s)
    return {second: confident(detections, footage.settings.perceive) for second, detections in found.items()}


def all_detections(footage: Footage, start_s: float, end_s: float) -> Detections:
    """However doubtful, and often several for one object."""
    found: Detections = {}
    for clip in footage.clips:
        for stage in footage.stages(Detector) if clip.start_s < end_s and clip.end_s > start_s else ():
            for second, detections in footage.entry(type(stage), clip).load(Detections).items():
                if start_s <= second < end_s:
                    found.setdefault(second, []).extend(detections)
    return dict(sorted(found.items()))
