"""GroundingDINO through transformers, behind the interface of any detector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from wildnav_data.devices import usable_device
from wildnav_data.perceive.conversion.pretrained import load_grounding_dino
from wildnav_data.perceive.detector import input_size_px, resized
from wildnav_data.perceive.grounding.network import Network
from wildnav_data.perceive.grounding.prompts import read_answer, write_prompts
from wildnav_data.perceive.objects import Detection
from wildnav_data.perceive.settings import PerceiveSettings

USUAL_SIZE_PX = 1333


def load_grounding_detector(settings: PerceiveSettings, device_name: str) -> "GroundingDetector":
    device = usable_device(device_name, settings.backend)
    return GroundingDetector(*load_grounding_dino(settings.model), settings, device)


class GroundingDetector:
    def __init__(self, model: Any, processor: Any, settings: PerceiveSettings, device: torch.device) -> None:
        self._prompts = write_prompts(settings.vocabulary, processor.tokenizer, model.config.max_text_len)
        self._network = Network(model, processor.image_processor, device)
        self._settings = settings
        self._area_px = (settings.size_px or USUAL_SIZE_PX) ** 2 * 9 / 16
        # A batch gains nothing on a processor core, and costs memory.
        self._batch_pictures = 1 if device.type == "cpu" else settings.batch_pictures
        if device.type != "cpu":
            # So that a GPU that is too small or too old says so before any work.
            self.detect_all([np.zeros((9, 16, 3), np.uint8)])

    def detect_all(self, pictures: Sequence[np.ndarray]) -> list[list[Detection]]:
        found: dict[int, list[Detection]] = {}
        # Padding pictures to one size would change their answers, so only those of one shape share a batch.
        for shape in {rgb.shape for rgb in pictures}:
            alike = [index for index, rgb in enumerate(pictures) if rgb.shape == shape]
            for start in range(0, len(alike), self._batch_pictures):
                batch = alike[start : start + self._batch_pictures]
                found.update(zip(batch, self._detect_batch([pictures[index] for index in batch]), strict=True))
        return [found[index] for index in range(len(pictures))]

    def _detect_batch(self, pictures: list[np.ndarray]) -> list[list[Detection]]:
        height, width = pictures[0].shape[:2]
        batch = [resized(rgb, input_size_px(width / height, self._area_px, None)) for rgb in pictures]
        # A GPU chooses its kernels, and so its rounding, by the batch's size. So every batch is a full one.
        batch += batch[-1:] * (self._batch_pictures - len(batch))
        found: list[list[Detection]] = [[] for _ in pictures]
        for prompt, (scores, boxes) in zip(self._prompts, self._network.answer(batch, self._prompts), strict=True):
            for index, detections in enumerate(found):
                detections += read_answer(prompt, scores[index], boxes[index], self._settings)
        return [sorted(detections, key=lambda one: -one.score) for detections in found]
