"""Changing a video's files so that a reader, or a kill at any moment, meets nothing half done.

A video's files are first written to `.staging/VIDEO_ID/`, its videos row last. Until that row is there the draft can
be thrown away. From then on it is complete, and whoever next holds the video's lease finishes publishing it.

In a change of blurring the row is named `held` instead. That draft is complete once `dataset.json` has its blurring.
"""

import contextlib
import hashlib
import io
import uuid
from collections.abc import Iterable, Iterator

import msgspec

from wildnav_data.dataset.intent import digest, video_of
from wildnav_data.dataset.layout import STAGING, Dataset, origin_path, table_path, tombstone_path
from wildnav_data.dataset.parquet import RowWriter, read_rows
from wildnav_data.dataset.signatures import drop_signature
from wildnav_data.io.store import Busy, Lease, Store, thread_map
from wildnav_format.errors import SourceError
from wildnav_format.schema import TABLES, Row, TableFile, VideoRecord

_HOLDING = f"{STAGING}/holding.mark"


class Draft:
    """The next version of one video."""

    def __init__(self, dataset: Dataset, video_id: str, lease: Lease) -> None:
        self.files: list[TableFile] = []
        self._dataset = dataset
        self._store = dataset.store
        self._video_id = video_id
        self._lease = lease
        # Its own names, so that a late upload by a run that lost the lease replaces nothing.
        self._prefix = f"{STAGING}/{video_id}/{uuid.uuid4().hex[:8]}-"

    def write(self, table: str, rows: Iterable[Row]) -> None:
        """Episodes go to the file of their split. A file is begun by its first row, so none is empty."""
        writers: dict[str, RowWriter] = {}
        with contextlib.ExitStack() as stack:
            for row in rows:
                path = table_path(table, self._video_id, row.get("split"))
                if path not in writers:
                    file = stack.enter_context(self._store.create(_staged(self._prefix, path)))
                    writers[path] = stack.enter_context(contextlib.closing(RowWriter(file, TABLES[table])))
                writers[path].add(row)
        for path in sorted(writers):
            self.files.append(TableFile(path, writers[path].rows, *measure(self._store, _staged(self._prefix, path))))

    def keep(self, file: TableFile) -> None:
        """Carries a published file over without copying it."""
        self.files.append(file)

    def read(self, table: str, without: str | None = None) -> Iterator[Row]:
        path = table_path(table, self._video_id)
        if any(file.path == path for file in self.files):
            staged = _staged(self._prefix, path)
            with self._store.open(staged if self._store.is_file(staged) else path) as file:
                yield from read_rows(file, without)

    def publish(self, record: VideoRecord) -> None:
        row, intent = io.BytesIO(), self._dataset.intent
        is_held = bool(intent and intent.is_held)
        with contextlib.closing(RowWriter(row, TABLES["videos"])) as writer:
            writer.add(msgspec.to_builtins(record))
        self._refuse_if_overtaken(record)
        with self._dataset.lease() as settings_lease:
            expected = intent and (intent.description_found if is_held else intent.description_wanted)
            if intent and digest(self._dataset.description()) != expected:
                raise SourceError("another run changed the dataset's settings while it was being built; run again")
            settings_lease.confirm()
            self._lease.confirm()
            if intent and intent.origin:
                text = msgspec.json.encode(intent.origin) + b"\n"
                self._store.put(origin_path(self._video_id), text, via=f"{self._prefix}origin")
            name = self._prefix + ("held" if is_held else "videos")
            self._store.put(name, row.getvalue(), via=f"{name}.part")
        if not is_held:
            _move_into_place(self._dataset, record, self._prefix, self._lease)

    def _refuse_if_overtaken(self, record: VideoRecord) -> None:
        _refuse_if_removed(self._dataset, self._video_id)
        intent = self._dataset.intent
        published = self._dataset.record(self._video_id) if intent else None
        if intent and published and video_of(published) not in (intent.replaces, video_of(record)):
            raise SourceError("another run has just published it with another name, city, camera or split; run again")


@contextlib.contextmanager
def at_rest(dataset: Dataset, video_id: str) -> Iterator[Lease]:
    """Nobody else changes the video meanwhile, and no draft of it is half published."""
    with _lease(dataset, video_id) as lease:
        _settle(dataset, video_id, lease)
        yield lease


@contextlib.contextmanager
def drafting(dataset: Dataset, video_id: str) -> Iterator[Draft]:
    """The published video is untouched unless `Draft.publish` is reached."""
    with at_rest(dataset, video_id) as lease:
        _refuse_if_removed(dataset, video_id)
        try:
            yield Draft(dataset, video_id, lease)
        finally:
            _settle(dataset, video_id, lease)


@contextlib.contextmanager
def holding_drafts(dataset: Dataset) -> Iterator[None]:
    """Held drafts last only within this. At its end they are all published, or all discarded."""

    def release() -> None:
        dataset.store.delete_file(_HOLDING)
        for video_id in drafted_ids(dataset):
            with at_rest(dataset, video_id):
                pass

    with dataset.store.lease(f"{_HOLDING}.lock"):
        release()  # a dead run's must not pass for this one's
        try:
            dataset.store.put(_HOLDING, b"", via=f"{_HOLDING}.part")
            yield
        finally:
            release()


def has_held_draft(dataset: Dataset, video_id: str) -> bool:
    return bool(_drafts(dataset, video_id, "held"))


def drafted_ids(dataset: Dataset) -> list[str]:
    """Videos that a run is publishing, or was when it died."""
    # Some stores go on listing a folder for a while after its last file has gone.
    return [
        name
        for name in dataset.store.listing(STAGING)
        if "." not in name and dataset.store.is_folder(f"{STAGING}/{name}")
    ]


def has_complete_draft(dataset: Dataset) -> bool:
    return any(_drafts(dataset, video_id, "videos") for video_id in drafted_ids(dataset))


def finish_drafts(dataset: Dataset) -> None:
    """Those of dead runs. A living run's are its own business, and are not waited for."""

    def finish(video_id: str) -> None:
        with contextlib.suppress(Busy), _lease(dataset, video_id, wait=False) as lease:
            _settle(dataset, video_id, lease)

    if dataset.store.is_file(_HOLDING):
        with contextlib.suppress(Busy), dataset.store.lease(f"{_HOLDING}.lock", wait=False):
            dataset.store.delete_file(_HOLDING)
    # On a store, each dead run's lease takes a while to expire.
    thread_map(finish, drafted_ids(dataset))


def unpublish(dataset: Dataset, video_id: str) -> None:
    with at_rest(dataset, video_id) as lease:
        drop_signature(dataset, video_id)
        spans, frames, videos = (table_path(table, video_id) for table in ("spans", "frames", "videos"))
        for path in [origin_path(video_id), videos, *dataset.episode_files(video_id), spans, frames]:
            lease.confirm()
            dataset.store.delete_file(path)


def measure(store: Store, path: str) -> tuple[int, str]:
    """A file's size and SHA-256."""
    hashed = hashlib.sha256()
    with store.open(path) as file:
        while block := file.read(1 << 20):
            hashed.update(block)
        return file.tell(), hashed.hexdigest()


def _refuse_if_removed(dataset: Dataset, video_id: str) -> None:
    if dataset.store.is_file(tombstone_path(video_id)):
        raise SourceError("it was removed from the dataset while it was being built")


def _settle(dataset: Dataset, video_id: str, lease: Lease) -> None:
    """Publishes a complete draft and discards any other. Can be cut short and repeated at any step."""
    store, folder = dataset.store, f"{STAGING}/{video_id}"
    if not store.is_folder(folder):
        return
    waiting = _settle_held(dataset, video_id, lease)
    for prefix in _drafts(dataset, video_id, "videos"):
        record = dataset.read_record(f"{prefix}videos")
        if not store.is_file(tombstone_path(video_id)) and all(_is_at_hand(store, prefix, f) for f in record.files):
            _move_into_place(dataset, record, prefix, lease)
    lease.confirm()
    for path in [f"{folder}/{name}" for name in store.listing(folder)] if waiting else [folder]:
        if not path.startswith(waiting):
            store.delete(path)


def _settle_held(dataset: Dataset, video_id: str, lease: Lease) -> tuple[str, ...]:
    """Completes the held drafts whose settings are the dataset's now. Returns those that must go on waiting."""
    waiting = []
    for prefix in _drafts(dataset, video_id, "held"):
        # In this order, since the settings are written before the mark goes.
        may_wait, description = dataset.store.is_file(_HOLDING), dataset.description()
        if description and description.has_blurring(dataset.read_record(f"{prefix}held")):
            lease.confirm()
            dataset.store.move(f"{prefix}held", f"{prefix}videos")
        elif may_wait:
            waiting.append(prefix)
    return tuple(waiting)


def _drafts(dataset: Dataset, video_id: str, row: str) -> list[str]:
    """Those that have a row of that name, as the prefixes of their files' names."""
    names = dataset.store.listing(f"{STAGING}/{video_id}")
    return [f"{STAGING}/{video_id}/{name.removesuffix(row)}" for name in names if name.endswith(row)]


def _is_at_hand(store: Store, prefix: str, file: TableFile) -> bool:
    """A run that lost its lease may have left a row whose files the next holder had already discarded."""
    if store.is_file(_staged(prefix, file.path)):
        return True
    return store.is_file(file.path) and measure(store, file.path) == (file.bytes, file.sha256)


def _move_into_place(dataset: Dataset, record: VideoRecord, prefix: str, lease: Lease) -> None:
    store, video_id = dataset.store, record.video_id
    videos, paths = table_path("videos", video_id), [file.path for file in record.files]
    waiting = [path for path in paths if store.is_file(_staged(prefix, path))]
    for path in [videos, *dataset.episode_files(video_id), table_path("frames", video_id)]:
        if path not in paths or (path in waiting and path.startswith("episodes/")):
            lease.confirm()
            store.delete_file(path)
    for path in [*waiting, videos]:
        lease.confirm()
        store.move(_staged(prefix, path), path)


def _lease(dataset: Dataset, video_id: str, wait: bool = True) -> Lease:
    return dataset.store.lease(f"{STAGING}/{video_id}.lock", wait)


def _staged(prefix: str, path: str) -> str:
    # Without the suffix, so that a reader's `**/*.parquet` never matches a draft.
    return prefix + path.rpartition("/")[0].replace("/", "-")
