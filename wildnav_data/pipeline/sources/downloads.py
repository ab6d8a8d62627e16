"""Web videos into a temporary folder of the cache. They are not blurred, so each is kept only while it is built."""

import re
import threading
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain

from wildnav_data.dataset.dataset import Origin
from wildnav_data.pipeline.cache import Cache, Entry, fingerprint
from wildnav_data.pipeline.folders import machine_store
from wildnav_data.pipeline.temporary import TemporaryFolder, delete_abandoned
from wildnav_data.video.files import file_version
from wildnav_data.video.identity import content_id
from wildnav_data.video.manifest import clean_text
from wildnav_data.video.sources import Source, web_name
from wildnav_data.video.web import Info, Site, is_playlist
from wildnav_format.errors import SourceError
from wildnav_format.folder import thread_map
from wildnav_format.remote import FileVersion
from wildnav_format.schema import VideoRecord
from wildnav_format.urls import scrubbed, without_secrets

NOTES = "addresses"
"""The cache's folder of what each address gave."""
NO_FILE = FileVersion(0, 0, "")
DOWNLOADS_AT_ONCE = 4
DEEPEST_PLAYLIST = 3
"""A channel holds tabs, which hold playlists, which hold videos."""

Link = tuple[Source, Info]


@dataclass(frozen=True, slots=True)
class Copy:
    """A source whose content is known."""

    source: Source
    video_id: str
    stamp: FileVersion
    """NO_FILE for a web video whose file is not needed."""
    origin: Origin | None = None


@dataclass(slots=True)
class Downloads:
    cache: Cache
    height_px: int
    dry_run: bool = False
    removed: dict[str, str] = field(default_factory=dict)
    """Sources by video id, from the dataset's tombstones."""
    published: dict[str, VideoRecord] = field(default_factory=dict)
    """By source."""
    needs_file: Callable[[Source, str], bool] = lambda source, video_id: True
    published_only: bool = False
    takes_playlists: bool = True
    copies: list[Copy] = field(default_factory=list)
    failures: list[tuple[str, str]] = field(default_factory=list)
    wanted: list[str] = field(default_factory=list)
    """What a dry run left on the web."""
    folder: TemporaryFolder = field(init=False)
    """Holds the files by their ids, until it is closed."""
    _local: TemporaryFolder = field(init=False)
    _taking: threading.Lock = field(default_factory=threading.Lock)
    _stopped: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.folder = TemporaryFolder(self.cache.store)
        self._local = TemporaryFolder(machine_store("downloads")) if self.cache.store.is_remote else self.folder

    def fetch(self, sources: list[Source]) -> None:
        links: list[Link] = [(source, {"_type": "url", "url": source.address}) for source in sources]
        seen: set[str] = set()
        try:
            for _ in range(DEEPEST_PLAYLIST + 1):
                # A video's own row, or else the first playlist that holds it, describes it.
                new = {source.name: (source, info) for source, info in reversed(links) if source.name not in seen}
                seen |= new.keys()
                playlists = thread_map(self._visit, [new[name] for name in sorted(new)], DOWNLOADS_AT_ONCE)
                links = list(chain.from_iterable(playlists))
        finally:
            self._stopped.set()
            if self._local is not self.folder:
                self._local.close()
        self.failures += [(source.name, "it lies too deep in playlists; give its own address") for source, _ in links]
        self.copies.sort(key=lambda copy: copy.source.name)
        self.failures.sort()
        self.wanted.sort()

    def _visit(self, link: Link) -> list[Link]:
        """Returns a playlist's entries."""
        source, info = link
        try:
            if copy := self._known(source):
                self.copies.append(copy)
                return []
            with closing(Site(self.height_px, self._stopped)) as site:
                info = site.follow(info)
                if is_playlist(info) and not self.takes_playlists:
                    raise SourceError("it is a playlist; give one of its videos")
                if is_playlist(info):
                    return _entries(source, site.entries(info))
                if self.published_only and source.name not in self.published:
                    return []
                if self.dry_run:
                    self.wanted.append(source.name)
                else:
                    self.copies.append(self._download(source, site, info))
        except SourceError as error:
            self.failures.append((source.name, str(error)))
        except OSError as error:
            self.failures.append((source.name, f"{scrubbed(str(error))}; check the free space of the cache"))
        return []

    def _known(self, source: Source) -> Copy | None:
        """Without asking the site."""
        if video_id := next((key for key, name in self.removed.items() if name == source.name), None):
            return Copy(source, video_id, NO_FILE)
        if record := self.published.get(source.name):
            copy = Copy(source, record.video_id, NO_FILE)
        elif origin := self._note(source).find(Origin):
            copy = Copy(_credited(source, origin), origin.video_id, NO_FILE, origin)
        else:
            return None
        return copy if copy.video_id in self.removed or not self.needs_file(copy.source, copy.video_id) else None

    def _download(self, source: Source, site: Site, info: Info) -> Copy:
        from wildnav_data.video.container import open_container

        record = self.published.get(source.name)
        with self._local.store.scratch(self._local.path(uuid.uuid4().hex)) as folder:
            file = site.download(info, folder)
            with open_container(file, check=True):  # or an error page would get an id
                origin = _origin(content_id(file), source, info)
            if record and record.video_id != origin.video_id:
                raise SourceError(
                    f"its file is needed again, and the site now gives another. Give the --max-height that it was "
                    f"built with; or `wildnav remove` {record.video_id}, delete its tombstone, and build again"
                )
            self._note(source).save(origin)  # first, so that nothing cached is ever out of reach of `wildnav remove`
            name = self.folder.path(origin.video_id)
            with self._taking:  # two addresses can give one file, whose stamp must not change
                if not self.cache.store.is_file(name):
                    self.cache.store.take(file, name)
        source = replace(source, path=self.cache.store.location(name))
        if record:
            return Copy(source, record.video_id, file_version(source.path))
        return Copy(_credited(source, origin), origin.video_id, file_version(source.path), origin)

    def _note(self, source: Source) -> Entry:
        return Entry(self.cache.store, f"{NOTES}/{fingerprint(source.name, self.height_px)}")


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


def _credited(source: Source, origin: Origin) -> Source:
    return replace(source, url=source.url or origin.url, license=source.license or origin.license)


def _entries(playlist: Source, entries: list[tuple[str | None, Info]]) -> list[Link]:
    if playlist.poses:
        raise SourceError("it is a playlist, and poses belong to one video; give each video its own row")
    if not entries:
        raise SourceError("the playlist holds no video; check the address")
    names = (web_name(url) if url else f"{playlist.name}#{info.get('id')}" for url, info in entries)
    return [(replace(playlist, name=name, url=None), info) for name, (_, info) in zip(names, entries, strict=True)]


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
