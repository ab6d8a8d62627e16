"""From a model's name to a checked ONNX graph."""

from pathlib import Path
from typing import Any

import numpy as np

from wildnav_data.perceive.conversion import detr_canvas
from wildnav_data.perceive.conversion.export import PictureToBoxes
from wildnav_data.perceive.conversion.patterns import dead_leaves
from wildnav_data.perceive.conversion.pretrained import first_line, load_pretrained
from wildnav_data.perceive.conversion.quantise import quantise
from wildnav_data.perceive.model_store import ModelCard
from wildnav_data.perceive.runtime import open_session, simplify
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.perceive.vocabulary import PERSON
from wildnav_format.errors import UsageError

TRACED_SIZE_PX, CHECKED_SIZE_PX = (192, 128), (135, 235)
DETR_SIZE_PX, OTHER_SIZE_PX = 384, 640
CALIBRATION_PICTURES = 6


def convert(settings: PerceiveSettings, graph: Path) -> ModelCard:
    network, processor = load_pretrained(settings.model)
    label_ids = settings.vocabulary.label_ids(network.config.id2label)
    if PERSON not in label_ids:
        raise UsageError(
            f"{settings.model} has no label for people, so it cannot blur heads or measure a scene. "
            "Set perceive.model to a detector that was trained on COCO or on street scenes."
        )
    is_detr = detr_canvas.suits(network)
    size_px, cell_px = (DETR_SIZE_PX, detr_canvas.CELL_PX) if is_detr else (OTHER_SIZE_PX, None)
    card = ModelCard(list(label_ids), size_px, cell_px, _fixed_size_px(processor))
    if is_detr:
        network = detr_canvas.DetrOnCanvas(network)
    try:
        _export_checked(PictureToBoxes(network, processor, list(label_ids.values())), card, graph)
        if is_detr and settings.precision == "auto":
            quantise(graph, (dead_leaves(seed, 256, 160) for seed in range(CALIBRATION_PICTURES)))
    except Exception as error:  # torch and onnxruntime share no error type.
        raise UsageError(
            f"{settings.model} could not be converted to ONNX in {graph.parent.parent}: {first_line(error)}\n"
            "Check that the disk has room, set perceive.precision to fp32, or set perceive.model to another detector."
        ) from error
    return card


def _fixed_size_px(processor: Any) -> tuple[int, int] | None:
    width, height = processor.size.get("width"), processor.size.get("height")
    return (width, height) if width and height else None


def _export_checked(module: PictureToBoxes, card: ModelCard, graph: Path) -> None:
    traced = graph.with_name("traced.onnx")
    module.export(dead_leaves(0, *(card.fixed_size_px or TRACED_SIZE_PX)), traced)
    simplify(traced, graph)
    traced.unlink()
    # Tracing can silently freeze a size or a branch, so compare on a picture of another shape.
    rgb = dead_leaves(1, *(card.fixed_size_px or CHECKED_SIZE_PX))
    for expected, found in zip(module.run(rgb), open_session(graph).run(None, {"rgb": rgb}), strict=True):
        # Sorted, because models that rank their boxes may break ties differently.
        if not np.allclose(np.sort(expected, axis=0), np.sort(found, axis=0), atol=0.02):
            raise ValueError("the converted model's answers differ from the original's")
