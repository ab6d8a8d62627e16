"""Find the videos that files, folders, manifests and URLs name."""

import hashlib
import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, cast

from wildnav_data.io.paths import Location, RemotePath, canonical, locate
from wildnav_data.video.files import file_version
from wildnav_data.video.gpx_files import gpx_files, unmatched_gpx_files
from wildnav_data.video.manifest import Row, read_manifest
from wildnav_data.video.sequences import MIN_IMAGES, numbered_names
from wildnav_format.errors import SourceError, UsageError, store_errors_as_usage
from wildnav_format.remote import FileVersion
from wildnav_format.urls import is_web, without_secrets
from wildnav_format.vocabulary import Platform

MANIFEST_SUFFIXES = {".csv", ".tsv"}
WORKBOOK_SUFFIXES = {".xlsx", ".xls", ".ods", ".numbers"}
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts"),
    *(".mpg", ".mpeg", ".vob", ".flv", ".wmv", ".asf", ".ogv", ".mxf", ".dv"),
}
# These are taken too, so that a download that fetched only the sound is reported and not passed over.
AUDIO_SUFFIXES = {".m4a", ".mp3", ".aac", ".wav", ".flac", ".ogg", ".opus"}
DRAWN_ON_SUFFIX = ".plans.mp4"
"""`wildnav predict` paints the path on these, and a policy would learn to read it there."""


class NoVideosError(UsageError):
    """A folder holds no video."""


@dataclass(frozen=True, slots=True)
class Source:
    """A file or a folder of images, and what its manifest says. `name` is published, so it hides where they lie."""

    path: Location
    name: str
    city: str | None = None
    country: str | None = None
    platform: Platform | None = None
    fov_deg: float | None = None
    camera_height_m: float | None = None
    split: str | None = None
    url: str | None = None
    license: str | None = None
    poses: Location | None = None
    default_city: str | None = field(default=None, kw_only=True)
    """For a video that has no city yet."""
    is_images: bool = field(default=False, kw_only=True)
    image_rate_hz: float | None = field(default=None, kw_only=True)
    gpx: Location | None = field(default=None, kw_only=True)
    poses_rate_hz: float | None = None
    poses_offset_s: float = 0.0
    poses_metric: bool = False
    address: str | None = field(default=None, repr=False)
    """Of a video or playlist on the web, as it was given. It may be signed, so it is never shown or kept."""


def find_sources(arguments: Sequence[str], with_images: bool = False) -> list[Source]:
    """Each file once, sorted by name. One that a manifest names need not exist: it fails alone when it is opened.

    `with_images` takes the folders of numbered images that lie among videos too, as a row with a rate does.
    """
    rows: list[Row] = []
    plain: dict[str, Source] = {}
    with store_errors_as_usage():
        for argument in arguments:
            if is_web(argument):
                plain.setdefault(argument, _web_source(argument))
                continue
            path = locate(argument)
            if not argument or not path.exists():
                raise UsageError(f"'{argument}' does not exist; give a video, a folder, a CSV manifest or a URL")
            if path.suffix.lower() in WORKBOOK_SUFFIXES:
                raise UsageError(f"{path} is a workbook; save its sheet as 'CSV UTF-8', and give that")
            if path.suffix.lower() in MANIFEST_SUFFIXES and not path.is_dir():
                rows += read_manifest(cast(Path, path))  # a RemotePath has the methods that are used
            else:
                for source in _sources(path, PurePosixPath(), with_images):
                    plain.setdefault(canonical(source.path), source)
        described = _described(rows, with_images)
    sources = sorted((plain | described).values(), key=lambda source: (source.name, str(source.path)))
    beside = gpx_files({source.path: _stem(source) for source in sources if not source.address})
    return [replace(source, gpx=beside.get(source.path)) for source in sources]


def misnamed_gpx_files(sources: Iterable[Source]) -> list[str]:
    """Apps call them Morning_Walk.gpx and the like."""
    return unmatched_gpx_files({source.path: source.gpx for source in sources if not source.address}, VIDEO_SUFFIXES)


def _stem(source: Source) -> str:
    return source.path.name.removesuffix("" if source.is_images else source.path.suffix)


def web_name(address: str) -> str:
    name = without_secrets(address)
    has_lost_query = "?" in address and "?" not in name
    if has_lost_query and PurePosixPath(name).suffix.lower() not in {*VIDEO_SUFFIXES, ".m3u8", ".mpd"}:
        # The query may be all that tells two videos apart, and it cannot be shown.
        name += f"#{hashlib.sha256(address.encode()).hexdigest()[:8]}"
    return name


def _web_source(address: str, **facts: Any) -> Source:
    """Its path is a placeholder until it has been downloaded."""
    return Source(RemotePath(web_name(address)), web_name(address), address=address, **facts)


def list_videos(folder: Location) -> dict[Location, FileVersion]:
    """The files that a build would take from a folder, with their sizes and modification times."""
    found: dict[Location, FileVersion] = {}
    for path, is_images in _search(folder, with_images=False):
        with suppress(FileNotFoundError, SourceError):
            if isinstance(path, RemotePath):
                found[path] = path.listed or file_version(path)
            else:
                found[path] = file_version(path) if is_images else FileVersion.of(path.stat())
    return found


def _described(rows: list[Row], with_images: bool) -> dict[str, Source]:
    """The most specific row describes a file, whichever manifest it is in."""
    described: dict[str, Source] = {}
    places = []
    for row in rows:
        path = None if is_web(row.path) else _named(row.path, row)
        places.append((canonical(path) if path else row.path, path, row))
    firsts: dict[str, tuple[Row, dict[str, Any]]] = {}
    # A file's name is longer than its folder's, and that longer than the name of the folder above.
    for key, path, row in sorted(places, key=lambda place: -len(place[0])):
        facts = row.facts | ({"poses": _named(row.facts["poses"], row).absolute()} if "poses" in row.facts else {})
        first, first_facts = firsts.setdefault(key, (row, facts))
        if first_facts != facts:
            other = f"{row.line}" if row.manifest == first.manifest else f"{row.line} of {row.manifest}"
            raise UsageError(
                f"{first.manifest}: lines {first.line} and {other} say different things about "
                f"'{without_secrets(row.path)}'; keep one"
            )
        takes_images = with_images or "image_rate_hz" in facts
        if path is None:
            described.setdefault(key, _web_source(row.path, **facts))
        elif not is_folder(path):
            described.setdefault(key, Source(path.absolute(), _printable(_prefix(row).parent / path.name), **facts))
        elif "poses" in facts and _search(path, takes_images) != [(path, True)]:
            raise UsageError(f"{row.manifest}: line {row.line} gives poses to a folder; give each video its own row")
        else:
            for source in _sources(path, _prefix(row), takes_images, **facts):
                described.setdefault(canonical(source.path), source)
    return described


def _named(cell: str, row: Row) -> Location:
    """macOS stores an accent apart from its letter and keyboards join them, so a name may be typed either way."""
    path = locate(cell, row.manifest.parent)
    if cell.isascii() or isinstance(path, RemotePath):
        return path
    try:
        os.fsencode(cell)
    except UnicodeEncodeError:
        raise UsageError(
            f"{row.manifest}: line {row.line} names a file in letters that this locale lacks; set PYTHONUTF8=1"
        ) from None
    forms = (locate(unicodedata.normalize(form, cell), row.manifest.parent) for form in ("NFC", "NFD"))
    return next((each for each in (path, *forms) if each.exists()), path)


def _prefix(row: Row) -> PurePosixPath:
    """The row's path, if that lies within the manifest's folder."""
    within = PurePosixPath(posixpath.normpath(row.path))
    is_anchored = PureWindowsPath(row.path).anchor or row.path.startswith("~") or "://" in row.path
    return PurePosixPath() if is_anchored or ".." in within.parts else within


def is_folder(path: Location) -> bool:
    """A store is not asked about each of a manifest's thousands of videos."""
    return not (isinstance(path, RemotePath) and path.suffix.lower() in VIDEO_SUFFIXES) and path.is_dir()


def _sources(path: Location, prefix: PurePosixPath, with_images: bool, **facts: Any) -> list[Source]:
    """The file itself, or what the folder holds."""
    if not is_folder(path):
        return [Source(path.absolute(), _printable(prefix / path.name), **facts)]
    sources = []
    for found, is_images in _search(path, with_images):
        name = prefix.joinpath(*found.parts[len(path.parts) :])
        name = name if name.name else PurePosixPath(PurePosixPath(canonical(path)).name)
        sources.append(Source(found.absolute(), _printable(name), is_images=is_images, **facts))
    if not sources:
        raise NoVideosError(
            f"{path} holds no video, and no {MIN_IMAGES} numbered images; name a file directly if its suffix is unusual"
        )
    return sources


def _search(root: Location, with_images: bool) -> list[tuple[Location, bool]]:
    """Files and folders of images, and which each is. Beside videos, images are taken for photos unless asked for."""
    folders = list(_walk_remote(root) if isinstance(root, RemotePath) else _walk(root))
    found = [(file, False) for _, files in folders for file in files if _is_recording(file.name)]
    if with_images or not any(file.suffix.lower() in VIDEO_SUFFIXES for file, _ in found):
        found += [(folder, True) for folder, files in folders if _holds_sequence([file.name for file in files])]
    return found


def _holds_sequence(names: list[str]) -> bool:
    """An image that is named after a video is its thumbnail."""
    videos = {name.partition(".")[0] for name in names if _is_recording(name)}
    return bool(numbered_names(name for name in names if name.partition(".")[0] not in videos))


def _walk_remote(root: RemotePath) -> Iterator[tuple[Location, Sequence[Location]]]:
    folders = defaultdict(list)
    for name, version in sorted(root.files.listing(root.url, deep=True).items()):
        if all(map(is_visible, name.split("/"))):
            file = RemotePath(f"{root}/{name}", version)
            folders[file.parent].append(file)
    yield from folders.items()


def _is_recording(name: str) -> bool:
    name = name.lower()
    return name.endswith((*VIDEO_SUFFIXES, *AUDIO_SUFFIXES)) and not name.endswith(DRAWN_ON_SUFFIX)


def _walk(root: Path) -> Iterator[tuple[Location, Sequence[Location]]]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"{error.filename} cannot be searched ({error.strerror}); check its permissions")

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # links can form a loop
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(filter(is_visible, subfolders))
        yield Path(folder), [Path(folder, name) for name in sorted(filter(is_visible, names))]


def is_visible(name: str) -> bool:
    """The named folders are ones that macOS, Windows and Linux add to archives and drives."""
    return not name.startswith(".") and name not in (
        "__MACOSX",
        "$RECYCLE.BIN",
        "System Volume Information",
        "lost+found",
    )


def _printable(name: PurePosixPath) -> str:
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))
