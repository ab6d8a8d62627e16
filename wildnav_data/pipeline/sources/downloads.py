"""Web videos into the cache, each once. A download lies with its video's results, so `wildnav remove` takes it too."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import chain

from wildnav_data.addresses import scrubbed, without_secrets
from wildnav_data.dataset.intent import Origin
from wildnav_data.dataset.schema import VideoRecord
from wildnav_data.errors import SourceError
from wildnav_data.locations import Stamp
from wildnav_data.pipeline.cache import Cache, Entry, fingerprint
from wildnav_data.storage import Busy, at_once
from wildnav_data.video.files import stamp
from wildnav_data.video.identity import content_id
from wildnav_data.video.manifest import clean_text
from wildnav_data.video.sources import Source, web_name
from wildnav_data.video.web import Info, Site, is_playlist

NOTES = "downloads"
"""The cache's folder of what each address gave, and of downloads under way."""
DOWNLOADS_AT_ONCE = 4
DEEPEST_PLAYLIST = 3
"""A channel holds tabs, which hold playlists, which hold videos."""

Link = tuple[Source, Info]


@dataclass(frozen=True, slots=True)
class Copy:
    """A source whose content is known."""

    source: Source
    video_id: str
    stamp: Stamp | None
    """None for a web video whose file is not needed."""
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
    needs_file: Callable[[Source, VideoRecord], bool] = lambda source, record: True
    takes_playlists: bool = True
    copies: list[Copy] = field(default_factory=list)
    failures: list[tuple[str, str]] = field(default_factory=list)
    wanted: list[str] = field(default_factory=list)
    """What a dry run left on the web."""
    fetched_ids: set[str] = field(default_factory=set)
    """Of the files that the cache did not have before."""
    _stopped: threading.Event = field(default_factory=threading.Event)

    def fetch(self, sources: list[Source]) -> None:
        links: list[Link] = [(source, {"_type": "url", "url": source.address}) for source in sources]
        seen: set[str] = set()
        try:
            for _ in range(DEEPEST_PLAYLIST + 1):
                # A video's own row, or else the first playlist that holds it, describes it.
                new = {source.name: (source, info) for source, info in reversed(links) if source.name not in seen}
                seen |= new.keys()
                playlists = at_once(self._visit, [new[name] for name in sorted(new)], DOWNLOADS_AT_ONCE)
                links = list(chain.from_iterable(playlists))
        finally:
            self._stopped.set()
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
                if self.dry_run:
                    self.wanted.append(source.name)
                    return []
                with self.cache.lease(self._note(source).name):  # another run may be downloading it
                    self.copies.append(self._known(source) or self._download(source, site, info))
        except SourceError as error:
            self.failures.append((source.name, str(error)))
        except OSError as error:
            self.failures.append((source.name, f"{scrubbed(str(error))}; check the free space of the cache"))
        return []

    def _known(self, source: Source) -> Copy | None:
        """Without asking the site."""
        if record := self.published.get(source.name):
            if not self.needs_file(source, record):
                return Copy(source, record.video_id, None)
            return self._cached(source, record.video_id)
        if video_id := next((key for key, name in self.removed.items() if name == source.name), None):
            return Copy(source, video_id, None)
        if (origin := self._note(source).find(Origin)) is None:
            return None
        if origin.video_id in self.removed:
            return Copy(source, origin.video_id, None)
        return self._cached(source, origin.video_id, origin)

    def _cached(self, source: Source, video_id: str, origin: Origin | None = None) -> Copy | None:
        name = _file(self.cache, video_id)
        if not self.cache.store.is_file(name):
            return None
        source = replace(source, path=self.cache.store.location(name))
        if origin:
            source = replace(source, url=source.url or origin.url, license=source.license or origin.license)
        return Copy(source, video_id, stamp(source.path), origin)

    def _download(self, source: Source, site: Site, info: Info) -> Copy:
        from wildnav_data.video.container import open_container

        note, record = self._note(source), self.published.get(source.name)
        with self.cache.store.scratch(f"{note.name}.part") as folder:
            file = site.download(info, folder)
            with open_container(file, check=True):  # or an error page would be kept for good
                origin = _origin(content_id(file), source, info)
            if record and record.video_id != origin.video_id:
                raise SourceError(
                    f"its file is needed again, and the site now gives another. Give the --max-height that it was "
                    f"built with; or `wildnav remove` {record.video_id}, delete its tombstone, and build again"
                )
            note.save(origin)  # first, so that no download is ever out of the reach of `wildnav remove`
            name = _file(self.cache, origin.video_id)
            if origin.video_id not in self.removed and not self.cache.store.is_file(name):
                self.cache.store.take(file, name)
                self.fetched_ids.add(origin.video_id)
        if (copy := self._known(source)) is None:
            raise SourceError("its download was deleted from the cache during the run; run again")
        return copy

    def _note(self, source: Source) -> Entry:
        return Entry(self.cache.store, f"{NOTES}/{fingerprint(source.name, self.height_px)}")


def delete_download(cache: Cache, video_id: str) -> None:
    """It is not blurred. The results that were made from it stay."""
    cache.store.delete_file(_file(cache, video_id))


def downloaded_ids(cache: Cache, name: str) -> list[str]:
    """What an address has given, at any height limit, whether or not it was published."""
    notes = [Entry(cache.store, f"{NOTES}/{note}") for note in cache.store.listing(NOTES) if "." not in note]
    origins = at_once(lambda note: note.find(Origin), notes)
    return sorted({origin.video_id for origin in origins if origin and origin.url == without_secrets(name)})


def delete_abandoned(cache: Cache) -> None:
    """The partial downloads of runs that were killed."""
    if cache.store.is_remote:  # it takes a download only when that is whole
        return
    for name, is_file in cache.store.listing(NOTES).items():
        if name.endswith(".part") and not is_file:
            with suppress(Busy), cache.lease(f"{NOTES}/{name.removesuffix('.part')}", wait=False):
                cache.store.delete(f"{NOTES}/{name}")


def _file(cache: Cache, video_id: str) -> str:
    return cache.entry(video_id, "download").name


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
