"""Models in ONNX: converted once for a machine, and run on one core, without telemetry and without torch."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock

from wildnav_format.errors import UsageError

# The library reads this as it loads, before disable_telemetry_events could be called.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()

Card = TypeVar("Card")
"""What must be known to run a graph."""
CARD_FILE = "card.json"


def converted(
    cache_dir: Path, kind: str, recipe: object, convert: Callable[[Path], Card], card_type: type[Card]
) -> tuple[Path, Card]:
    """A model's graph and card. It is converted once for each recipe, whole or not at all, whoever else is asking."""
    folder = cache_dir / f"{kind}s" / hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    graph, card = folder / f"{kind}.onnx", folder / CARD_FILE
    if not (graph.is_file() and card.is_file()):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not (graph.is_file() and card.is_file()):
                unfinished = folder.with_suffix(".unfinished")
                for leftover in (folder, unfinished):
                    shutil.rmtree(leftover, ignore_errors=True)
                unfinished.mkdir()
                (unfinished / CARD_FILE).write_bytes(msgspec.json.encode(convert(unfinished / graph.name)))
                unfinished.rename(folder)
    return graph, msgspec.json.decode(card.read_bytes(), type=card_type)


def open_converted(graph: Path) -> onnxruntime.InferenceSession:
    try:
        return open_session(graph)
    except Exception as error:  # onnxruntime's errors have no common base.
        raise UsageError(
            f"The converted model cannot be read: {error}\nDelete {graph.parent} and it will be made again."
        ) from error


def open_session(graph: Path | bytes) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(graph, _options(), providers=["CPUExecutionProvider"])


def simplify(graph: Path, simplified: Path) -> None:
    """Fold constants and batch norms. The result suits any processor, unlike that of the higher levels."""
    options = _options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(simplified)
    onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return options
