"""Finds the recordings in a folder, and names them."""

import os
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

from wildnav_data.video.sources import is_visible
from wildnav_format.errors import UsageError


def find(source: str, is_recording: Callable[[Path], bool], wanted: str) -> dict[Path, str]:
    """The source itself, or the files and folders in it that are recordings, each with the name to publish."""
    root = Path(os.path.abspath(os.path.expanduser(source)))  # noqa: PTH100, PTH111 (links keep their own names)
    if not source or not root.exists():
        raise UsageError(f"'{source}' does not exist on this machine. Give {wanted}.")
    paths = list(_search(root, is_recording, set()))
    if not paths:
        raise UsageError(f"{source} holds no recording of this format. Give {wanted}.")
    names = (root.name if path == root else path.relative_to(root).as_posix() for path in paths)
    printable = (unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace")) for name in names)
    return dict(zip(paths, printable, strict=True))


def _search(path: Path, is_recording: Callable[[Path], bool], visited: set[Path]) -> Iterator[Path]:
    if is_recording(path):
        yield path
    elif path.is_dir() and path.resolve() not in visited:  # links can form a loop
        visited.add(path.resolve())
        for entry in sorted(path.iterdir()):
            if is_visible(entry.name):
                yield from _search(entry, is_recording, visited)
