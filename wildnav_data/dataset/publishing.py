"""Changing a video's files so that a reader, or a kill at any moment, meets nothing half done.

A video's files are first written to `.staging/VIDEO_ID/`, its videos row last. Until that row is there the draft can
be thrown away. From then on it is complete, and whoever next holds the video's lease finishes publishing it.
"""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator

import msgspec

from wildnav_data.dataset.layout import STAGING, Dataset, table_path, tombstone_path
from wildnav_data.dataset.parquet import RowWriter, read_rows
from wildnav_data.dataset.schema import TABLES, Row, TableFile, VideoRecord
from wildnav_data.errors import SourceError
from wildnav_data.storage import Store


class Draft:
    """The next version of one video."""

    def __init__(self, dataset: Dataset, video_id: str) -> None:
        self.files: list[TableFile] = []
        self._dataset = dataset
        self._store = dataset.store
        self._video_id = video_id

    def write(self, table: str, rows: Iterable[Row]) -> None:
        """Episodes go to the file of their split. A file is begun by its first row, so none is empty."""
        writers: dict[str, RowWriter] = {}
        with contextlib.ExitStack() as stack:
            for row in rows:
                path = table_path(table, self._video_id, row.get("split"))
                if path not in writers:
                    file = stack.enter_context(self._store.create(_staged(self._video_id, path)))
                    writers[path] = stack.enter_context(contextlib.closing(RowWriter(file, TABLES[table])))
                writers[path].add(row)
        for path in sorted(writers):
            self.files.append(TableFile(path, writers[path].rows, *measure(self._store, _staged(self._video_id, path))))

    def keep(self, file: TableFile) -> None:
        """Carries a published file over without copying it."""
        self.files.append(file)

    def read(self, table: str, without: str | None = None) -> Iterator[Row]:
        path = table_path(table, self._video_id)
        if any(file.path == path for file in self.files):
            staged = _staged(self._video_id, path)
            with self._store.open(staged if self._store.exists(staged) else path) as file:
                yield from read_rows(file, without)

    def publish(self, record: VideoRecord) -> None:
        row = _staged(self._video_id, table_path("videos", self._video_id))
        with self._store.create(f"{row}.part") as file, contextlib.closing(RowWriter(file, TABLES["videos"])) as writer:
            writer.add(msgspec.to_builtins(record))
        self._store.move(f"{row}.part", row)
        _settle(self._dataset, self._video_id)


@contextlib.contextmanager
def drafting(dataset: Dataset, video_id: str) -> Iterator[Draft]:
    """The published video is untouched unless `Draft.publish` is reached."""
    with _lease(dataset, video_id):
        _settle(dataset, video_id)
        if dataset.store.exists(tombstone_path(video_id)):
            raise SourceError("it was removed from the dataset while it was being built")
        try:
            yield Draft(dataset, video_id)
        finally:
            _settle(dataset, video_id)


def drafted_ids(dataset: Dataset) -> list[str]:
    """Videos that a run is publishing, or was when it died."""
    return [name for name in dataset.store.sizes(STAGING) if "." not in name]


def finish_drafts(dataset: Dataset) -> None:
    for video_id in drafted_ids(dataset):
        with _lease(dataset, video_id):
            _settle(dataset, video_id)


def unpublish(dataset: Dataset, video_id: str) -> None:
    with _lease(dataset, video_id):
        _settle(dataset, video_id)
        spans, frames, videos = (table_path(table, video_id) for table in ("spans", "frames", "videos"))
        for path in [videos, *dataset.episode_files(video_id), spans, frames]:
            dataset.store.delete(path)


def measure(store: Store, path: str) -> tuple[int, str]:
    """A file's size and SHA-256."""
    digest = hashlib.sha256()
    with store.open(path) as file:
        while block := file.read(1 << 20):
            digest.update(block)
        return file.tell(), digest.hexdigest()


def _settle(dataset: Dataset, video_id: str) -> None:
    """Publishes a complete draft and discards any other. Can be cut short and repeated at any step."""
    store = dataset.store
    videos = table_path("videos", video_id)
    if store.exists(_staged(video_id, videos)):
        paths = [file.path for file in dataset.read_record(_staged(video_id, videos)).files]
        waiting = [path for path in paths if store.exists(_staged(video_id, path))]
        store.delete(videos)
        for path in [*dataset.episode_files(video_id), table_path("frames", video_id)]:
            if path not in paths or (path in waiting and path.startswith("episodes/")):
                store.delete(path)
        for path in [*waiting, videos]:
            store.move(_staged(video_id, path), path)
    store.delete(f"{STAGING}/{video_id}")


def _lease(dataset: Dataset, video_id: str) -> contextlib.AbstractContextManager[object]:
    return dataset.store.lease(f"{STAGING}/{video_id}.lock")


def _staged(video_id: str, path: str) -> str:
    # Without the suffix, so that a reader's `**/*.parquet` never matches a draft.
    return f"{STAGING}/{video_id}/{path.rpartition('/')[0].replace('/', '-')}"
