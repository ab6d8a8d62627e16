"""Converted models in the cache: made once, whole or not at all, whoever else is asking."""

import hashlib
import shutil
from pathlib import Path

import msgspec
from filelock import FileLock

from wildnav_data.perceive.settings import PerceiveSettings

CONVERSION_VERSION = 5
GRAPH_FILE, CARD_FILE = "detector.onnx", "card.json"


class ModelCard(msgspec.Struct, frozen=True):
    """The graph takes `rgb` (height, width, 3) and gives scores (boxes, categories) and boxes (boxes, 4)."""

    categories: list[str]
    usual_size_px: int
    cell_px: int | None
    """For a model whose boxes slide when the picture ends early in its last row or column of cells."""
    fixed_size_px: tuple[int, int] | None
    """Width and height, for a model that was trained on pictures stretched to one size."""


def model_identity(model: str) -> str:
    """Changes when a folder's files do. A Hub name stands for the weights first fetched, so reruns need no network."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return model
    files = sorted(path for pattern in ("*.json", "*.safetensors") for path in folder.glob(pattern))
    return repr([str(folder.resolve()), *((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files)])


def prepared_model(settings: PerceiveSettings, cache_dir: Path) -> tuple[Path, ModelCard]:
    """The converted model's graph and card, converting it first if need be."""
    labels = settings.vocabulary.closed_set_labels()
    recipe = (CONVERSION_VERSION, model_identity(settings.model), settings.precision, labels)
    folder = cache_dir / "detectors" / hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    if not _is_whole(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_whole(folder):
                _convert_into(folder, settings)
    return folder / GRAPH_FILE, msgspec.json.decode((folder / CARD_FILE).read_bytes(), type=ModelCard)


def _is_whole(folder: Path) -> bool:
    return (folder / GRAPH_FILE).is_file() and (folder / CARD_FILE).is_file()


def _convert_into(folder: Path, settings: PerceiveSettings) -> None:
    from wildnav_data.perceive.conversion.convert import convert

    unfinished = folder.with_suffix(".unfinished")
    for leftover in (folder, unfinished):
        shutil.rmtree(leftover, ignore_errors=True)
    unfinished.mkdir()
    card = convert(settings, unfinished / GRAPH_FILE)
    (unfinished / CARD_FILE).write_bytes(msgspec.json.encode(card))
    unfinished.rename(folder)
