"""The report's folder. It lists the files that it wrote, and replaces or deletes no others."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock

from wildnav_format.errors import SourceError, UsageError
from wildnav_format.folder import LITTER

INDEX = "index.html"
OWN = ".wildnav-report"
"""Holds the list of files, the lock, and a report that is being written."""
_NAME = re.compile(r"([\w-]+/)*[\w-]+\.\w+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Draft:
    """A report that nobody sees until it is whole."""

    root: Path

    def put(self, name: str, data: bytes) -> str:
        if not _NAME.fullmatch(name):
            raise SourceError(f"The dataset has an id that cannot name a file ({name!r}). Run `wildnav verify`.")
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return name

    def put_data(self, name: str, value: object) -> None:
        """As a script, since a page on disk may not fetch files. It is never inside HTML, so </script> is harmless."""
        self.put(f"data/{name}.js", b"receive(%s, %s);\n" % (msgspec.json.encode(name), msgspec.json.encode(value)))


def check_folder(folder: Path) -> None:
    """Writes nothing."""
    others = sorted({path.name for path in folder.iterdir()} - LITTER) if folder.exists() else []
    if others and OWN not in others:
        raise UsageError(f"{folder} is not a report, and holds other files ({others[0]}). Give a new or empty folder.")


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[Draft]:
    """A failure while drafting leaves the earlier report as it was."""
    check_folder(folder)
    draft = folder / OWN / "draft"
    draft.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / OWN / "lock"):
        shutil.rmtree(draft, ignore_errors=True)
        try:
            yield Draft(draft)
            _publish(draft, folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _publish(draft: Path, folder: Path) -> None:
    listing = folder / OWN / "files.txt"
    new = _files(draft)
    # Only what is really there: a name on the list that leads elsewhere, as through a link, is not ours.
    old = _files(folder) & set(listing.read_text("utf-8").splitlines() if listing.exists() else ())
    folders = {name[: slash.start()] for name in new for slash in re.finditer("/", name)}
    taken = [name for name in new - old if (folder / name).exists()]
    taken += [name for name in folders if (folder / name).is_symlink() or (folder / name).is_file()]
    if taken:
        raise UsageError(
            f"{folder / min(taken)} is not the report's, and is in its way. Move it, or give a new folder."
        )
    # Listed before they are moved, so that a run which is killed here leaves none that the next would disown.
    _list(listing, old | new)
    for name in old - new:
        (folder / name).unlink()
    for name in folders:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name in sorted(new, key=lambda name: name == INDEX):
        (draft / name).replace(folder / name)
    _list(listing, new)


def _files(folder: Path) -> set[str]:
    """It follows no link."""
    prefixes = ((Path(parent).relative_to(folder).as_posix(), names) for parent, _, names in os.walk(folder))
    return {f"{prefix}/{name}".removeprefix("./") for prefix, names in prefixes for name in names}


def _list(listing: Path, names: set[str]) -> None:
    waiting = listing.with_suffix(".new")
    waiting.write_text("".join(f"{name}\n" for name in sorted(names)), "utf-8")
    waiting.replace(listing)
