"""Detects files that were copied in part. Libraries answer them with a traceback, or blame something else."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from safetensors import SafetensorError, safe_open

from wildnav_format.dataset import LFS_POINTER
from wildnav_format.errors import UsageError

WEIGHTS, WEIGHTS_INDEX = "model.safetensors", "model.safetensors.index.json"


def check_copied(folder: Path, files: Iterable[Path]) -> None:
    """Refuses files that are missing or cut short. It reads no tensor, so it takes no longer for a large model."""
    for path in files:
        if not path.is_file():
            raise partial_copy(folder, path, "is missing")
        with path.open("rb") as file:
            start = file.read(len(LFS_POINTER))
        if start == LFS_POINTER:
            raise partial_copy(folder, path, "is a Git LFS pointer", "Install Git LFS, and run `git lfs pull` there.")
        if not start:
            raise partial_copy(folder, path, "is empty")
        if not _parses(path):
            raise partial_copy(folder, path)


def partial_copy(
    folder: Path, path: Path, problem: str = "is cut short or damaged", remedy: str = "Copy it again from the original."
) -> UsageError:
    return UsageError(f"{folder} was copied in part: {path.relative_to(folder).as_posix()} {problem}. {remedy}")


def matching(folder: Path, patterns: Iterable[str]) -> Iterator[Path]:
    """The files that match each pattern, or the pattern itself, to be found missing. macOS adds hidden files."""
    for pattern in patterns:
        yield from sorted(path for path in folder.glob(pattern) if path.name[0] != ".") or [folder / pattern]


def model_files(folder: Path) -> Iterator[Path]:
    """A Hugging Face model's settings and weights. Check each as it comes: the index is read to find the shards."""
    yield from sorted(folder.glob("[!.]*.json"))
    if (index := folder / WEIGHTS_INDEX).exists() and not (folder / WEIGHTS).exists():
        yield from (folder / name for name in sorted(set(json.loads(index.read_bytes())["weight_map"].values())))
    elif (folder / WEIGHTS).exists() or not any(folder.glob("[!.]*.safetensors")):
        yield folder / WEIGHTS
    else:
        yield index


def _parses(path: Path) -> bool:
    """Whether a file is complete, for the formats that say where they end."""
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".safetensors":
            safe_open(path, "np")
        elif path.suffix == ".pt":
            return zipfile.is_zipfile(path)
    except (ValueError, SafetensorError):
        return False
    return True
