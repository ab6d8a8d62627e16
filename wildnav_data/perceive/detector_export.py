"""Convert a transformers detector, with its normalisation and scoring, into one checked ONNX graph."""

from pathlib import Path
from typing import Any

import torch

from wildnav_data.perceive.closed_set import ModelCard
from wildnav_data.perceive.onnx_export import ImageNetwork, converting
from wildnav_data.perceive.pretrained import load_pretrained
from wildnav_data.perceive.quantise import dead_leaves, quantise
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_format.errors import UsageError
from wildnav_format.objects import PERSON

TRACED_SIZE_PX, CHECKED_SIZE_PX = (192, 128), (135, 235)
DETR_SIZE_PX, OTHER_SIZE_PX = 384, 640
CALIBRATION_IMAGES = 6

CELL_PX = 32
MIN_SHORT_CELLS, MIN_LONG_CELLS = 14, 24


class ImageToBoxes(ImageNetwork):
    """Gives each box's score for each of our categories, and its corners as fractions of the image."""

    def __init__(self, network: Any, processor: Any, label_ids: list[list[int]]) -> None:
        """`label_ids` holds, for each category, the network's labels that mean it."""
        super().__init__(network, processor)
        self.output_names = ["scores", "boxes"]
        self.label_ids = label_ids

    def forward(self, rgb: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        output = self.network(pixel_values=self.pixels(rgb))
        logits, centres, sizes = output.logits[0], output.pred_boxes[0, :, :2], output.pred_boxes[0, :, 2:]
        if logits.shape[-1] > self.network.config.num_labels:
            # The extra label is "no object". Labels exclude each other, so the scores of synonyms add up.
            scores = [logits.softmax(-1)[:, ids].sum(-1) for ids in self.label_ids]
        else:
            scores = [logits[:, ids].amax(-1).sigmoid() for ids in self.label_ids]
        return torch.stack(scores, -1), torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def convert_detector(settings: PerceiveSettings, graph: Path) -> ModelCard:
    network, processor = load_pretrained(settings.model)
    label_ids = settings.vocabulary.label_ids(network.config.id2label)
    if PERSON not in label_ids:
        raise UsageError(
            f"{settings.model} has no label for people, so it cannot blur heads or measure a scene. "
            "Set perceive.model to a detector that was trained on COCO or on street scenes."
        )
    is_detr = _needs_canvas(network)
    size_px, cell_px = (DETR_SIZE_PX, CELL_PX) if is_detr else (OTHER_SIZE_PX, None)
    card = ModelCard(list(label_ids), size_px, cell_px, _fixed_size_px(processor))
    if is_detr:
        network = DetrOnCanvas(network)
    with converting(settings.model, graph, "perceive.model"):
        module = ImageToBoxes(network, processor, list(label_ids.values()))
        module.export(graph, card.fixed_size_px or TRACED_SIZE_PX, card.fixed_size_px or CHECKED_SIZE_PX)
        if is_detr and settings.precision == "auto":
            quantise(graph, (dead_leaves(seed, 256, 160) for seed in range(CALIBRATION_IMAGES)))
    return card


def _fixed_size_px(processor: Any) -> tuple[int, int] | None:
    width, height = processor.size.get("width"), processor.size.get("height")
    return (width, height) if width and height else None


class DetrOnCanvas(torch.nn.Module):
    """DETR, made to draw true boxes on images smaller than any it was trained on.

    DETR tells each 32 px cell where it lies as a fraction of the image. In a small image neighbouring cells lie much
    further apart than they ever did in training, and boxes come out short. So the image is presented as the top left
    corner of a canvas of familiar size. The rest of the canvas is never computed.
    """

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.config = network.config
        network.model.position_embedding = _CornerPositions(network.model.position_embedding)

    def forward(self, pixel_values: torch.Tensor) -> Any:
        output = self.network(pixel_values=pixel_values)
        cells = (_height_and_width(pixel_values) + CELL_PX - 1) // CELL_PX
        output.pred_boxes = output.pred_boxes * (_canvas_cells(cells) / cells)[[1, 0, 1, 0]]
        return output


def _needs_canvas(network: Any) -> bool:
    config = network.config
    return config.model_type == "detr" and config.position_embedding_type == "sine" and not config.dilation


class _CornerPositions(torch.nn.Module):
    def __init__(self, positions: torch.nn.Module) -> None:
        super().__init__()
        self.positions = positions

    def forward(self, mask: torch.Tensor, **arguments: Any) -> torch.Tensor:
        rows, columns = _canvas_cells(_height_and_width(mask))
        whole = self.positions(mask=mask.new_ones((1, rows, columns)), **arguments)
        return whole[..., : mask.shape[-2], : mask.shape[-1]]


def _canvas_cells(cells: torch.Tensor) -> torch.Tensor:
    is_long = torch.stack([cells[0] > cells[1], cells[0] <= cells[1]])
    return torch.maximum(cells, torch.where(is_long, MIN_LONG_CELLS, MIN_SHORT_CELLS))


def _height_and_width(tensor: torch.Tensor) -> torch.Tensor:
    # Plain `.shape` would be frozen into the traced graph.
    return torch._shape_as_tensor(tensor)[-2:]
