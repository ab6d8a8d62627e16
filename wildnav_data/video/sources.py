"""Find the videos that files, folders and manifests name."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

from wildnav_data.errors import UsageError
from wildnav_data.platforms import Platform
from wildnav_data.video.manifest import Row, read_manifest

MANIFEST_SUFFIXES = {".csv", ".tsv"}
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts"),
    *(".mpg", ".mpeg", ".vob", ".flv", ".wmv", ".asf", ".ogv", ".mxf", ".dv"),
}
# These are taken too, so that a download that fetched only the sound is reported and not passed over.
AUDIO_SUFFIXES = {".m4a", ".mp3", ".aac", ".wav", ".flac", ".ogg", ".opus"}


@dataclass(frozen=True, slots=True)
class Source:
    """A file, and what its manifest says of it. `name` is published, so it never shows where the file lies."""

    path: Path
    name: str
    city: str | None = None
    country: str | None = None
    platform: Platform | None = None
    fov_deg: float | None = None
    camera_height_m: float | None = None
    split: str | None = None
    url: str | None = None
    license: str | None = None
    poses: Path | None = None
    poses_rate_hz: float | None = None
    poses_offset_s: float = 0.0
    poses_metric: bool = False


def find_sources(arguments: Sequence[str]) -> list[Source]:
    """Each file once, sorted by name. One that a manifest names need not exist: it fails alone when it is opened."""
    described: dict[str, Source] = {}
    plain: dict[str, Source] = {}
    for argument in arguments:
        path = Path(os.path.expanduser(argument))  # noqa: PTH111 (pathlib raises on a file named "~walk.mp4")
        if "://" in argument and not path.exists():
            raise UsageError("a source must be a local file, folder or manifest, not a URL; download the video first")
        if not argument or not path.exists():
            raise UsageError(f"'{argument}' does not exist; give a video, a folder or a CSV manifest")
        if path.suffix.lower() in MANIFEST_SUFFIXES and not path.is_dir():
            _add_manifest(path, described)
        else:
            for file, name in _files(path, PurePosixPath()):
                plain.setdefault(os.path.realpath(file), Source(file, name))
    return sorted((plain | described).values(), key=lambda source: (source.name, source.path))


def _add_manifest(manifest: Path, described: dict[str, Source]) -> None:
    # Rows that name a folder come last, the deepest first, so that the most specific row describes a file.
    rows = [(manifest.parent / os.path.expanduser(row.path), row) for row in read_manifest(manifest)]  # noqa: PTH111
    rows.sort(key=lambda pair: (pair[0].is_dir(), -len(pair[0].parts)))
    first_rows: dict[str, Row] = {}
    for path, row in rows:
        first = first_rows.setdefault(os.path.realpath(path), row)
        if first.facts != row.facts:
            raise UsageError(
                f"{manifest}: lines {first.line} and {row.line} say different things about '{row.path}'; keep one"
            )
        within = Path(os.path.normpath(row.path))
        is_inside = not PureWindowsPath(row.path).anchor and not row.path.startswith("~") and ".." not in within.parts
        prefix = (within if path.is_dir() else within.parent) if is_inside else Path()
        facts = dict(row.facts)
        if "poses" in facts:
            if path.is_dir():
                raise UsageError(f"{manifest}: line {row.line} gives poses to a folder; give each video its own row")
            facts["poses"] = (manifest.parent / os.path.expanduser(facts["poses"])).absolute()  # noqa: PTH111
        for file, name in _files(path, PurePosixPath(prefix.as_posix())):
            described.setdefault(os.path.realpath(file), Source(file, name, **facts))


def _files(path: Path, prefix: PurePosixPath) -> list[tuple[Path, str]]:
    """The file itself or those in the folder, each with its name."""
    if not path.is_dir():
        return [(path.absolute(), _printable(prefix / path.name))]
    files = [(file.absolute(), _printable(prefix / file.relative_to(path).as_posix())) for file in _search(path)]
    if not files:
        raise UsageError(f"{path} holds no video; name a file directly if its suffix is unusual")
    return files


def _search(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"{error.filename} cannot be searched ({error.strerror}); check its permissions")

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # links can form a loop
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(filter(_is_visible, subfolders))
        for name in sorted(filter(_is_visible, names)):
            if Path(name).suffix.lower() in VIDEO_SUFFIXES | AUDIO_SUFFIXES:
                yield Path(folder, name)


def _is_visible(name: str) -> bool:
    """The named folders are ones that macOS, Windows and Linux add to archives and drives."""
    return not name.startswith(".") and name not in (
        "__MACOSX",
        "$RECYCLE.BIN",
        "System Volume Information",
        "lost+found",
    )


def _printable(name: PurePosixPath) -> str:
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))
