"""GroundingDINO's network, on a device, answering for each picture as if it were alone in its batch."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from wildnav_data.perceive.grounding.prompts import Prompt
from wildnav_format.errors import UsageError

Answer = tuple[np.ndarray, np.ndarray]
"""Scores (pictures, boxes, tokens), and boxes (pictures, boxes, 4) as centres and sizes in fractions of the picture."""


class Network:
    def __init__(self, model: Any, image_processor: Any, device: torch.device) -> None:
        for layer in model.model.encoder.layers:
            layer.fusion_layer.attn = _PictureByPicture(layer.fusion_layer.attn)
        self._model = model.to(device)
        self._device = device
        self._mean, self._spread = (
            255 * torch.tensor(values, device=device).view(3, 1, 1)
            for values in (image_processor.image_mean, image_processor.image_std)
        )
        self._gpu_turn = threading.Lock()

    def answer(self, pictures: Sequence[np.ndarray], prompts: Sequence[Prompt]) -> list[Answer]:
        """One answer a prompt, for uint8 RGB pictures of one size."""
        if self._device.type == "cpu":
            return self._answer(pictures, prompts)
        # However many threads ask, the GPU holds one batch.
        with self._gpu_turn:
            try:
                return self._answer(pictures, prompts)
            except torch.OutOfMemoryError:
                raise UsageError(
                    f"{self._device} has too little free memory to detect in {len(pictures)} pictures at once. "
                    "Lower perceive.batch_pictures or perceive.size_px, or end what else is using it."
                ) from None

    @torch.inference_mode()
    def _answer(self, pictures: Sequence[np.ndarray], prompts: Sequence[Prompt]) -> list[Answer]:
        rgb = torch.from_numpy(np.stack(pictures)).to(self._device).permute(0, 3, 1, 2)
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


class _PictureByPicture(torch.nn.Module):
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
