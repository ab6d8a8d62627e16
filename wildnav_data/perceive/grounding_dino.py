"""GroundingDINO through transformers: a detector that finds whatever the vocabulary names.

The model scores every box against every token. The library's own post-processing strings together whichever tokens
pass a threshold, into labels such as "traffic light traffic sign", so it is not used.
"""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from wildnav_data.perceive.devices import usable_device
from wildnav_data.perceive.pretrained import load_grounding_dino
from wildnav_data.perceive.resize import input_size_px, resized
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.perceive.vocabulary import Vocabulary
from wildnav_format.errors import UsageError
from wildnav_format.objects import PERSON, Detection

START, END, FULL_STOP, QUESTION_MARK = 101, 102, 1012, 1029
"""BERT's ids, at which the model splits a prompt into phrases whatever its tokenizer says."""

Answer = tuple[np.ndarray, np.ndarray]
"""Scores (images, boxes, tokens), and boxes (images, boxes, 4) as centres and sizes in fractions of the image."""

USUAL_SIZE_PX = 1333


@dataclass(slots=True)
class Prompt:
    token_ids: list[int] = field(default_factory=lambda: [START, END])
    spans: list[tuple[str, slice]] = field(default_factory=list)
    """Each phrase's category and tokens."""

    def add(self, category: str, phrase_ids: list[int]) -> None:
        start = len(self.token_ids) - 1
        self.token_ids[start:start] = [*phrase_ids, FULL_STOP]
        self.spans.append((category, slice(start, start + len(phrase_ids))))


def write_prompts(vocabulary: Vocabulary, tokenizer: Any, max_tokens: int) -> list[Prompt]:
    """People alone, and then the whole vocabulary in as few prompts as hold it.

    Phrases compete within a prompt, so beside a user's "child" a child might score too low as a person to be blurred.
    """
    people, prompts = Prompt(), [Prompt()]
    people.add(PERSON, _token_ids(PERSON, tokenizer, max_tokens))
    for category in vocabulary:
        for phrase in category.phrases:
            phrase_ids = _token_ids(phrase, tokenizer, max_tokens)
            if len(prompts[-1].token_ids) + len(phrase_ids) + 1 > max_tokens:
                prompts.append(Prompt())
            prompts[-1].add(category.name, phrase_ids)
    return [people, *(prompt for prompt in prompts if prompt != people)]


def _token_ids(phrase: str, tokenizer: Any, max_tokens: int) -> list[int]:
    ids = [one for one in tokenizer.encode(phrase, add_special_tokens=False) if one not in (FULL_STOP, QUESTION_MARK)]
    if not 0 < len(ids) <= max_tokens - 3 or set(ids) & set(tokenizer.all_special_ids):
        raise UsageError(
            f"The detector's tokenizer cannot read '{phrase}'. Give that category a few English words under "
            "`prompts` in the vocabulary, and check that the model has its tokenizer's files."
        )
    return ids


def read_answer(
    prompt: Prompt, token_scores: np.ndarray, boxes: np.ndarray, settings: PerceiveSettings
) -> Iterator[Detection]:
    """Each box under its best label. `token_scores` is (boxes, tokens); `boxes` are centres and sizes."""
    # The mean, since "traffic light" and "traffic sign" have the same best token when only "traffic" is sure.
    scores = np.stack([token_scores[:, span].mean(axis=1) for _, span in prompt.spans], axis=1)
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2]).clip(0, 1)
    solid = (corners[:, 2:] > corners[:, :2]).all(axis=1)
    for row in np.flatnonzero(solid & (scores.max(axis=1) >= settings.min_score(PERSON))):
        category, score = prompt.spans[scores[row].argmax()][0], float(scores[row].max())
        if score >= settings.min_score(category):
            yield Detection(category, score, tuple(corners[row].tolist()))


class Network:
    def __init__(self, model: Any, image_processor: Any, device: torch.device) -> None:
        for layer in model.model.encoder.layers:
            layer.fusion_layer.attn = _ImageByImage(layer.fusion_layer.attn)
        self._model = model.to(device)
        self._device = device
        self._mean, self._spread = (
            255 * torch.tensor(values, device=device).view(3, 1, 1)
            for values in (image_processor.image_mean, image_processor.image_std)
        )
        self._gpu_turn = threading.Lock()

    def answer(self, images: Sequence[np.ndarray], prompts: Sequence[Prompt]) -> list[Answer]:
        """One answer a prompt, for uint8 RGB images of one size."""
        if self._device.type == "cpu":
            return self._answer(images, prompts)
        # However many threads ask, the GPU holds one batch.
        with self._gpu_turn:
            try:
                return self._answer(images, prompts)
            except torch.OutOfMemoryError:
                raise UsageError(
                    f"{self._device} has too little free memory to detect in {len(images)} images at once. "
                    "Lower perceive.batch_pictures or perceive.size_px, or end what else is using it."
                ) from None

    @torch.inference_mode()
    def _answer(self, images: Sequence[np.ndarray], prompts: Sequence[Prompt]) -> list[Answer]:
        rgb = torch.from_numpy(np.stack(images)).to(self._device).permute(0, 3, 1, 2)
        pixels = ((rgb - self._mean) / self._spread).contiguous()
        return [self._ask(pixels, prompt) for prompt in prompts]

    def _ask(self, pixels: torch.Tensor, prompt: Prompt) -> Answer:
        token_ids = torch.tensor([prompt.token_ids] * len(pixels), device=self._device)
        output = self._model(pixel_values=pixels, input_ids=token_ids)
        logits, boxes = output.logits[..., : len(prompt.token_ids)], output.pred_boxes
        # NaN passes no threshold, so it would look like an empty street and leave every head unblurred.
        if logits.isnan().any() or boxes.isnan().any():
            raise UsageError("The detector's answers are not numbers. Its weights are damaged; fetch them again.")
        return logits.sigmoid().cpu().numpy(), boxes.cpu().numpy()


class _ImageByImage(torch.nn.Module):
    """The attention between pixels and words, which otherwise subtracts the whole batch's largest weight.

    That only changes rounding, but the model then ranks its proposals, and a changed rank gives other boxes.
    """

    def __init__(self, attention: torch.nn.Module) -> None:
        super().__init__()
        self.attention = attention

    def forward(self, *features: torch.Tensor, **masks: torch.Tensor) -> tuple[tuple[torch.Tensor, None], ...]:
        vision, text = [], []
        for index in range(len(features[0])):
            one = slice(index, index + 1)
            (for_vision, _), (for_text, _) = self.attention(
                *(tensor[one] for tensor in features), **{name: mask[one] for name, mask in masks.items()}
            )
            vision.append(for_vision)
            text.append(for_text)
        return (torch.cat(vision), None), (torch.cat(text), None)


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
        self._batch_size = 1 if device.type == "cpu" else settings.batch_pictures
        if device.type != "cpu":
            # So that a GPU that is too small or too old says so before any work.
            self.detect_all([np.zeros((9, 16, 3), np.uint8)])

    def detect_all(self, images: Sequence[np.ndarray]) -> list[list[Detection]]:
        found: dict[int, list[Detection]] = {}
        # Padding images to one size would change their answers, so only those of one shape share a batch.
        for shape in {rgb.shape for rgb in images}:
            alike = [index for index, rgb in enumerate(images) if rgb.shape == shape]
            for start in range(0, len(alike), self._batch_size):
                batch = alike[start : start + self._batch_size]
                found.update(zip(batch, self._detect_batch([images[index] for index in batch]), strict=True))
        return [found[index] for index in range(len(images))]

    def _detect_batch(self, images: list[np.ndarray]) -> list[list[Detection]]:
        height, width = images[0].shape[:2]
        batch = [resized(rgb, input_size_px(width / height, self._area_px, None)) for rgb in images]
        # A GPU chooses its kernels, and so its rounding, by the batch's size. So every batch is a full one.
        batch += batch[-1:] * (self._batch_size - len(batch))
        found: list[list[Detection]] = [[] for _ in images]
        for prompt, (scores, boxes) in zip(self._prompts, self._network.answer(batch, self._prompts), strict=True):
            for index, detections in enumerate(found):
                detections += read_answer(prompt, scores[index], boxes[index], self._settings)
        return [sorted(detections, key=lambda one: -one.score) for detections in found]
