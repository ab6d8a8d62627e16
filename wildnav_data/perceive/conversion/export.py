"""Trace a transformers detector, with its normalisation and scoring, into one ONNX graph."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch


class PictureToBoxes(torch.nn.Module):
    """From uint8 RGB to each box's score for each of our categories, and its corners as fractions of the picture."""

    def __init__(self, network: Any, processor: Any, label_ids: list[list[int]]) -> None:
        """`label_ids` holds, for each category, the network's labels that mean it."""
        super().__init__()
        self.network = network
        self.label_ids = label_ids
        unit = processor.rescale_factor if processor.do_rescale else 1.0
        mean, spread = (processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0)
        self.mean = torch.tensor(mean) / unit
        self.gain = unit / torch.tensor(spread)

    def forward(self, rgb: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        pixels = ((rgb.float() - self.mean) * self.gain).permute(2, 0, 1)[None]
        output = self.network(pixel_values=pixels)
        logits, centres, sizes = output.logits[0], output.pred_boxes[0, :, :2], output.pred_boxes[0, :, 2:]
        if logits.shape[-1] > self.network.config.num_labels:
            # The extra label is "no object". Labels exclude each other, so the scores of synonyms add up.
            scores = [logits.softmax(-1)[:, ids].sum(-1) for ids in self.label_ids]
        else:
            scores = [logits[:, ids].amax(-1).sigmoid() for ids in self.label_ids]
        return torch.stack(scores, -1), torch.cat([centres - sizes / 2, centres + sizes / 2], -1)

    @torch.no_grad()
    def run(self, rgb: np.ndarray) -> list[np.ndarray]:
        return [output.numpy() for output in self(torch.from_numpy(rgb))]

    @torch.no_grad()
    def export(self, example_rgb: np.ndarray, graph: Path) -> None:
        with warnings.catch_warnings():
            # The tracer warns of everything that might not hold at another size; the caller checks whether it does.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                self.eval(),
                (torch.from_numpy(example_rgb),),
                str(graph),
                input_names=["rgb"],
                output_names=["scores", "boxes"],
                dynamic_axes={"rgb": {0: "height", 1: "width"}},
                opset_version=17,
                dynamo=False,
            )
