"""Hash a file, or download a web video, on a worker. This gives the id by which the other stages cache their results.

Downloads are not blurred, so each lies in the run's temporary folder, and only while its video is built.
"""

import re
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from wildnav_data.dataset.dataset import Origin
from wildnav_data.exchange.importing.recording import Recording
from wildnav_data.io.entry import Entry, fingerprint
from wildnav_data.io.paths import Location
from wildnav_data.pipeline.cache import Cache, machine_store
from wildnav_data.pipeline.stage import NO_FILE, Media, VideoFile
from wildnav_data.pipeline.temporary import TemporaryFolder, delete_abandoned
from wildnav_data.stages.recordings import RecordingMedia
from wildnav_data.video.chapters import continues
from wildnav_data.video.files import file_version
from wildnav_data.video.identity import content_id
from wildnav_data.video.manifest import clean_text
from wildnav_data.video.sources import Source, web_name
from wildnav_data.video.web import Info, Site, is_playlist
from wildnav_format.errors import SourceError
from wildnav_format.folder import thread_map
from wildnav_format.schema import Chapter
from wildnav_format.urls import scrubbed, without_secrets

HASH, DOWNLOAD = "hash", "download"
NOTES = "addresses"
"""The cache's folder of what each address gave."""
MAX_PLAYLIST_DEPTH = 3
"""A channel holds tabs, which hold playlists, which hold videos."""
EMPTY = "the file is empty; copy or download it again"


@dataclass(frozen=True, slots=True)
class Item:
    """A source whose content is yet to be known."""

    source: Source
    place: tuple[int, ...]
    """Its number among the sources, and then in each playlist that led to it."""
    recording: Recording | None = None
    link: Info | None = field(default=None, repr=False)
    """What its playlist said of it."""
    size: int = 0
    """Of a file, once the plan has looked it up."""
    previous: Location | None = None
    """The file whose next chapter it is by its name."""

    @property
    def position(self) -> tuple[Any, ...]:
        """In the run's order: files, and then web videos by name. A video's own row comes before a playlist's."""
        return (1, self.source.name, len(self.place), self.place) if self.source.address else (0, self.place)


@dataclass(frozen=True, slots=True)
class Copy:
    """A source whose content is known."""

    item: Item
    video_id: str
    media: Media
    origin: Origin | None = None
    """What the site said, for a web video that is not published yet."""
    continues: bool = False
    """Whether its frames go on where those of `item.previous` end."""
    chapters: tuple[Chapter, ...] = ()
    """Those that were joined to it."""

    @property
    def source(self) -> Source:
        source = self.item.source
        if not self.origin:
            return source
        return replace(source, url=source.url or self.origin.url, license=source.license or self.origin.license)

    @property
    def has_file(self) -> bool:
        return not (isinstance(self.media, VideoFile) and self.media.version == NO_FILE)

    @classmethod
    def without_file(cls, item: Item, video_id: str, origin: Origin | None = None) -> "Copy":
        return cls(item, video_id, VideoFile(item.source.path, NO_FILE, item.source.poses), origin)


def identify(item: Item, cache: Cache) -> Copy:
    if recording := item.recording:
        if any(file.is_file() and not file.stat().st_size for file in recording.files):
            raise SourceError(EMPTY)
        versions, identity = tuple(map(file_version, recording.files)), recording.identify(cache)
        return Copy(item, identity.video_id, RecordingMedia(recording, identity, versions))
    video_id, version = cache.identify(item.source.path)
    copy = Copy(item, video_id, VideoFile(item.source.path, version, item.source.poses, gpx_path=item.source.gpx))
    if item.previous and (note := _join_note(copy, cache)):
        note.save(is_continuous := continues(item.previous, item.source.path))
        return replace(copy, continues=is_continuous)
    return copy


def with_known_join(copy: Copy, cache: Cache) -> Copy | None:
    """None if only reading it can tell whether it continues the file before it."""
    is_continuous = note.find(bool) if (note := _join_note(copy, cache)) else False
    return None if is_continuous is None else replace(copy, continues=is_continuous)


def _join_note(copy: Copy, cache: Cache) -> Entry | None:
    if previous := copy.item.previous:
        with suppress(SourceError):  # that file fails by itself
            version = file_version(previous)
            return Entry(cache.store, f"ids/join-{fingerprint(version.size, version.version, copy.video_id)}")
    return None


def joined(first: Copy, *later: Copy) -> Copy:
    if not later:
        return first
    assert isinstance(first.media, VideoFile)
    files = tuple(copy.media for copy in later if isinstance(copy.media, VideoFile))
    chapters = tuple(Chapter(copy.video_id, copy.source.name) for copy in later)
    return replace(first, media=replace(first.media, later_chapters=files), chapters=chapters)


def visit(
    item: Item, cache: Cache, height_px: int, folder: str | None, published_id: str | None
) -> Copy | list[Item] | None:
    """Returns a playlist's entries. Downloads a video into that folder of the cache, or else returns None."""
    try:
        with closing(Site(height_px)) as site:
            info = site.follow(item.link or {"_type": "url", "url": item.source.address})
            if is_playlist(info):
                return _entries(item, site.entries(info))
            if folder is None:
                return None
            origin = _download(item.source, site, info, cache, folder, published_id, height_px)
    except OSError as error:
        raise SourceError(f"{scrubbed(str(error))}; check the free space of the cache") from None
    path = cache.store.location(f"{folder}/video")
    media = VideoFile(path, file_version(path), item.source.poses)
    return Copy(item, origin.video_id, media, None if published_id else origin)


def address_note(cache: Cache, source: Source, height_px: int) -> Entry:
    return Entry(cache.store, f"{NOTES}/{fingerprint(source.name, height_px)}")


def _download(
    source: Source, site: Site, info: Info, cache: Cache, folder: str, published_id: str | None, height_px: int
) -> Origin:
    from wildnav_data.video.container import open_container

    with ExitStack() as stack:
        store, scratch = cache.store, f"{folder}/parts"
        if store.is_remote:
            delete_abandoned(store := machine_store("downloads"))
            scratch = stack.enter_context(closing(TemporaryFolder(store))).path("parts")
        file: Path = site.download(info, stack.enter_context(store.scratch(scratch)))
        with open_container(file, check=True):  # or an error page would get an id
            origin = _origin(content_id(file), source, info)
        if published_id not in (None, origin.video_id):
            raise SourceError(
                f"its file is needed again, and the site now gives another. Give the --max-height that it was "
                f"built with; or `wildnav remove` {published_id}, delete its tombstone, and build again"
            )
        # First, so that nothing cached is ever out of reach of `wildnav remove`.
        address_note(cache, source, height_px).save(origin)
        cache.store.take(file, f"{folder}/video")
    return origin


def _entries(playlist: Item, entries: list[tuple[str | None, Info]]) -> list[Item]:
    source = playlist.source
    if source.poses:
        raise SourceError("it is a playlist, and poses belong to one video; give each video its own row")
    if not entries:
        raise SourceError("the playlist holds no video; check the address")
    if len(playlist.place) > MAX_PLAYLIST_DEPTH:
        raise SourceError("its videos lie too deep in playlists; give its own address")
    return [
        Item(
            replace(source, name=web_name(url) if url else f"{source.name}#{info.get('id')}", url=None),
            (*playlist.place, number),
            link=_plain(info),
        )
        for number, (url, info) in enumerate(entries)
    ]


def _plain(value: Any) -> Any:
    """So that it can be sent to another worker: yt-dlp leaves functions and lazy lists in what it finds."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items() if not callable(each)}
    return (
        list(map(_plain, value))
        if isinstance(value, Iterable) and not isinstance(value, str | bytes | tuple)
        else value
    )


def _origin(video_id: str, source: Source, info: Info) -> Origin:
    def text(*keys: str) -> str | None:
        return next((clean_text(scrubbed(str(info[key]))) for key in keys if info.get(key)), None)

    return Origin(
        video_id=video_id,
        url=without_secrets(source.name),
        title=text("title"),
        channel=text("channel", "uploader"),
        channel_url=text("channel_url", "uploader_url"),
        license=text("license"),
    )


def downloaded_ids(cache: Cache, name: str) -> list[str]:
    """What an address has given, at any height limit, whether or not it was published."""
    notes = [Entry(cache.store, f"{NOTES}/{note}") for note in cache.store.listing(NOTES) if "." not in note]
    origins = thread_map(lambda note: note.find(Origin), notes)
    return sorted({origin.video_id for origin in origins if origin and origin.url == without_secrets(name)})


def delete_leftovers(cache: Cache) -> None:
    """What dead runs have left unblurred, and the downloads that releases up to 0.3 kept for good."""
    delete_abandoned(cache.store)
    delete_abandoned(machine_store("downloads"))
    for name, is_file in cache.store.listing("downloads").items():
        if not re.fullmatch(r"[0-9a-f]{16}(\.part|\.lock)?", name):  # the user's own
            continue
        if is_file and (origin := Entry(cache.store, f"downloads/{name}").find(Origin)):
            cache.store.delete_file(cache.entry(origin.video_id, "download").name)
            Entry(cache.store, f"{NOTES}/{name}").save(origin)
        cache.store.delete(f"downloads/{name}")
