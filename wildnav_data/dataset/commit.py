"""The commit protocol: change a video's files so that a reader, or a kill at any moment, meets nothing half done.

A video's files are first written to `.staging/VIDEO_ID/`, its record last. Until the record is there, this staged write
can be thrown away. From then on it is committed, and whoever next holds the video's lock finishes moving it into place.

In a change of blurring the record is named `held` instead. That write is committed once dataset.json has its blurring.
"""

import contextlib
import io
import uuid
from collections.abc import Callable, Iterable, Iterator

import msgspec
import pyarrow as pa

from wildnav_data.dataset.dataset import Dataset, builds_digest, origin_path, video_of
from wildnav_data.io.leases import Busy, Lease
from wildnav_data.io.store import Store
from wildnav_format.dataset import (
    DESCRIPTION,
    STAGING,
    digest,
    table_path,
    tombstone_path,
    video_id_of,
    withdrawal_path,
)
from wildnav_format.description import Description
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.folder import size_and_sha256, thread_map
from wildnav_format.parquet import RowWriter, read_rows
from wildnav_format.schema import CUSTOM_TABLES, TABLES, Row, TableFile, VideoRecord, custom_table

_HOLDING = f"{STAGING}/holding.mark"


class StagedWrite:
    """The next version of one video."""

    def __init__(self, dataset: Dataset, video_id: str, lease: Lease) -> None:
        self.files: list[TableFile] = []
        self._dataset = dataset
        self._store = dataset.store
        self._video_id = video_id
        self._lease = lease
        # Its own names, so that a late upload by a run that lost the lease replaces nothing.
        self._prefix = f"{STAGING}/{video_id}/{uuid.uuid4().hex[:8]}-"

    def write(self, table: str, rows: Iterable[Row] | pa.Table) -> None:
        """Stages one of TABLES from rows, or a custom table, `tables/NAME`, from a pyarrow Table.

        Episodes go to the file of their split. No file is empty: without rows, the video has none in that table.
        """
        if table not in TABLES:
            self._write_custom(custom_table(table.removeprefix(f"{CUSTOM_TABLES}/")), rows)
            return
        writers: dict[str, RowWriter] = {}
        with contextlib.ExitStack() as stack:
            for row in rows:
                path = table_path(table, self._video_id, row.get("split"))
                if path not in writers:
                    file = stack.enter_context(self._store.create(_staged(self._prefix, path)))
                    writers[path] = stack.enter_context(contextlib.closing(RowWriter(file, TABLES[table])))
                writers[path].add(row)
        for path in sorted(writers):
            self._add_file(path, writers[path].rows)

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
        row, precondition = record_bytes(record), self._dataset.precondition
        is_held = bool(precondition and precondition.is_held)
        self._refuse_conflict(record)
        with self._dataset.lease() as settings_lease:
            expected = precondition and (precondition.description_found if is_held else precondition.description_wanted)
            if precondition and digest(self._dataset.description()) != expected:
                raise SourceError("another run changed the dataset's settings while it was being built; run again")
            settings_lease.confirm()
            self._lease.confirm()
            if precondition and precondition.origin:
                text = msgspec.json.encode(precondition.origin) + b"\n"
                self._store.put(origin_path(self._video_id), text, via=f"{self._prefix}origin")
            name = self._prefix + ("held" if is_held else "videos")
            self._store.put(name, row, via=f"{name}.part")
        if not is_held:
            _move_into_place(self._dataset, record, self._prefix, self._lease)

    def _write_custom(self, table: str, rows: pa.Table) -> None:
        """A `video_id` column is added where there is none, since readers take all files of a table as one."""
        path = table_path(table, self._video_id)
        if not isinstance(rows, pa.Table):
            raise SourceError(f"{table} must be given as a pyarrow Table, not as {type(rows).__name__}")
        if any(file.path == path for file in self.files):
            raise SourceError(f"{table} was written twice; give each stage's table a name of its own")
        if len(set(rows.column_names)) < rows.num_columns:
            raise SourceError(f"{table} has two columns of one name; rename one")
        if "video_id" not in rows.column_names:
            rows = rows.add_column(0, "video_id", pa.repeat(self._video_id, len(rows)))
        elif set(rows["video_id"].to_pylist()) - {self._video_id}:
            raise SourceError(f"{table} has rows of another video; leave out its video_id column")
        if len(rows):
            try:
                with (
                    self._store.create(_staged(self._prefix, path)) as file,
                    contextlib.closing(RowWriter(file, rows.schema)) as writer,
                ):
                    writer.add_table(rows)
            except pa.ArrowNotImplementedError as error:
                raise SourceError(f"{table} has a column that Parquet cannot hold ({error}); change its type") from None
            self._add_file(path, len(rows))

    def _add_file(self, path: str, rows: int) -> None:
        self.files.append(TableFile(path, rows, *size_and_sha256(self._store, _staged(self._prefix, path))))

    def _refuse_conflict(self, record: VideoRecord) -> None:
        _refuse_if_removed(self._dataset, self._video_id)
        precondition = self._dataset.precondition
        published = self._dataset.record(self._video_id) if precondition else None
        if precondition and published and video_of(published) not in (precondition.replaces, video_of(record)):
            raise SourceError("another run has just published it with another name, city, camera or split; run again")


def record_bytes(record: VideoRecord) -> bytes:
    """Its file in the videos table."""
    file = io.BytesIO()
    with contextlib.closing(RowWriter(file, TABLES["videos"])) as writer:
        writer.add(msgspec.to_builtins(record))
    return file.getvalue()


@contextlib.contextmanager
def lock_video(dataset: Dataset, video_id: str) -> Iterator[Lease]:
    """Locks a video, after finishing or discarding whatever a killed run had staged for it."""
    with _lease(dataset, video_id) as lease:
        _recover(dataset, video_id, lease)
        yield lease


@contextlib.contextmanager
def staged_write(dataset: Dataset, video_id: str) -> Iterator[StagedWrite]:
    """Locks a video for a new version. The published one is untouched unless `StagedWrite.publish` is reached."""
    with lock_video(dataset, video_id) as lease:
        _refuse_if_removed(dataset, video_id)
        try:
            yield StagedWrite(dataset, video_id, lease)
        finally:
            _recover(dataset, video_id, lease)


@contextlib.contextmanager
def holding_writes(dataset: Dataset) -> Iterator[None]:
    """Keeps held writes waiting. At its end they are all published, or all discarded."""

    def release() -> None:
        dataset.store.delete_file(_HOLDING)
        for video_id in staged_ids(dataset):
            with lock_video(dataset, video_id):
                pass

    with dataset.store.lease(f"{_HOLDING}.lock"):
        release()  # a dead run's must not pass for this one's
        try:
            dataset.store.put(_HOLDING, b"", via=f"{_HOLDING}.part")
            yield
        finally:
            release()


def write_description(dataset: Dataset, description: Description) -> None:
    """Writes dataset.json. Refuses if the dataset is no longer the one for which the run planned these settings."""
    if dataset.description() == description:
        return
    with dataset.lease() as lease:
        found, precondition = digest(dataset.description()), dataset.precondition
        if found == digest(description):
            return
        if precondition and found != precondition.description_found:
            raise UsageError(
                "Another run has just given this dataset other settings. Run the same command again to have them "
                "compared with yours, or build into a new folder."
            )
        # In this order, since a committed write is moved into place without this lock.
        if precondition and (
            _has_committed_write(dataset) or builds_digest(dataset.records()) != precondition.videos_found
        ):
            raise UsageError(
                "Another run is publishing to this dataset with its present settings. Run this again when it has ended."
            )
        if precondition and precondition.changes_blurring:
            for video_id, record in dataset.records().items():
                if not (description.has_blurring(record) or _has_held_write(dataset, video_id)):
                    raise UsageError(f"The blurring is unchanged, since {record.source} was not built again with it.")
        put_description(dataset, description, lease)


def put_description(dataset: Dataset, description: Description, lease: Lease) -> None:
    lease.confirm()
    text = msgspec.json.format(msgspec.json.encode(description)) + b"\n"
    dataset.store.put(DESCRIPTION, text, via=f"{STAGING}/description.part")


def staged_ids(dataset: Dataset) -> list[str]:
    """Videos that a run is publishing, or was when it died."""
    # Some stores go on listing a folder for a while after its last file has gone.
    return [
        name
        for name in dataset.store.listing(STAGING)
        if "." not in name and dataset.store.is_folder(f"{STAGING}/{name}")
    ]


def recover_writes(dataset: Dataset) -> None:
    """Finishes or discards the staged writes of dead runs. Those of a living run are not waited for."""

    def finish(video_id: str) -> None:
        with contextlib.suppress(Busy), _lease(dataset, video_id, wait=False) as lease:
            _recover(dataset, video_id, lease)

    if dataset.store.is_file(_HOLDING):
        with contextlib.suppress(Busy), dataset.store.lease(f"{_HOLDING}.lock", wait=False):
            dataset.store.delete_file(_HOLDING)
    # On a store, each dead run's lease takes a while to expire.
    thread_map(finish, staged_ids(dataset))


def write_tombstone(dataset: Dataset, video_id: str, source: str) -> None:
    """Begins a removal. The file holds the source's name, by which an interrupted removal can be asked for again."""
    dataset.store.put(tombstone_path(video_id), source.encode(), via=f"{STAGING}/{uuid.uuid4().hex}.tombstone")


def half_removed_ids(dataset: Dataset) -> list[str]:
    removed = dataset.removed_ids()
    return sorted(removed & set(map(video_id_of, dataset.files()))) if removed else []


def unpublish(dataset: Dataset, video_id: str, drop_derived: Callable[[Dataset, str], None]) -> None:
    """Deletes a video's files. `drop_derived` runs first, under its lock, for what lies outside the tables."""
    with lock_video(dataset, video_id) as lease:
        drop_derived(dataset, video_id)
        _delete_files(dataset, video_id, lease)


def withdraw(dataset: Dataset, video_id: str, drop_derived: Callable[[Dataset, str], None]) -> None:
    """Unpublishes a video that is to be built again. It is withdrawn once its record is gone.

    The mark stays until `recover_withdrawals`, so that no reader takes the missing files for damage.
    """
    with lock_video(dataset, video_id) as lease:
        dataset.store.put(mark := withdrawal_path(video_id), b"", via=f"{mark}.part")
        lease.confirm()
        dataset.store.delete_file(table_path("videos", video_id))
        drop_derived(dataset, video_id)
        _delete_files(dataset, video_id, lease)


def recover_withdrawals(
    dataset: Dataset, drop_derived: Callable[[Dataset, str], None], refresh_card: Callable[[Dataset], object]
) -> None:
    """Deletes what is left of withdrawn videos that were not published again, and then the marks."""
    for name in dataset.store.listing(STAGING):
        if f"{STAGING}/{name}" == withdrawal_path(video_id := name.partition(".")[0]):
            with lock_video(dataset, video_id) as lease:
                if not dataset.store.is_file(table_path("videos", video_id)):
                    drop_derived(dataset, video_id)
                    _delete_files(dataset, video_id, lease)
                    if video_id in dataset.listed_ids():
                        refresh_card(dataset)
                dataset.store.delete_file(withdrawal_path(video_id))


def _delete_files(dataset: Dataset, video_id: str, lease: Lease) -> None:
    for path in [origin_path(video_id), table_path("videos", video_id), *dataset.table_paths(video_id)]:
        lease.confirm()
        dataset.store.delete_file(path)


def _refuse_if_removed(dataset: Dataset, video_id: str) -> None:
    if dataset.store.is_file(tombstone_path(video_id)):
        raise SourceError("it was removed from the dataset while it was being built")


def _recover(dataset: Dataset, video_id: str, lease: Lease) -> None:
    """Finishes a committed write and discards any other. It can be cut short and repeated at any step."""
    store, folder = dataset.store, f"{STAGING}/{video_id}"
    if not store.is_folder(folder):
        return
    waiting = _recover_held(dataset, video_id, lease)
    for prefix in dataset.staged_writes(video_id):
        record = dataset.read_record(f"{prefix}videos")
        if not store.is_file(tombstone_path(video_id)) and all(_is_present(store, prefix, f) for f in record.files):
            _move_into_place(dataset, record, prefix, lease)
    lease.confirm()
    for path in [f"{folder}/{name}" for name in store.listing(folder)] if waiting else [folder]:
        if not path.startswith(waiting):
            store.delete(path)


def _recover_held(dataset: Dataset, video_id: str, lease: Lease) -> tuple[str, ...]:
    """Commits the held writes whose settings are the dataset's now. Returns those that must go on waiting."""
    waiting = []
    for prefix in dataset.staged_writes(video_id, "held"):
        # In this order, since the settings are written before the mark goes.
        may_wait, description = dataset.store.is_file(_HOLDING), dataset.description()
        if description and description.has_blurring(dataset.read_record(f"{prefix}held")):
            lease.confirm()
            dataset.store.move(f"{prefix}held", f"{prefix}videos")
        elif may_wait:
            waiting.append(prefix)
    return tuple(waiting)


def _is_present(store: Store, prefix: str, file: TableFile) -> bool:
    """Whether it is staged or in place. A run that lost its lock may have left a record of discarded files."""
    if store.is_file(_staged(prefix, file.path)):
        return True
    return store.is_file(file.path) and size_and_sha256(store, file.path) == (file.bytes, file.sha256)


def _move_into_place(dataset: Dataset, record: VideoRecord, prefix: str, lease: Lease) -> None:
    store, video_id = dataset.store, record.video_id
    videos, paths = table_path("videos", video_id), [file.path for file in record.files]
    waiting = [path for path in paths if store.is_file(_staged(prefix, path))]
    for path in [videos, *dataset.table_paths(video_id)]:
        if path not in paths or (path in waiting and path.startswith("episodes/")):
            lease.confirm()
            store.delete_file(path)
    for path in [*waiting, videos]:
        lease.confirm()
        store.move(_staged(prefix, path), path)


def _lease(dataset: Dataset, video_id: str, wait: bool = True) -> Lease:
    return dataset.store.lease(f"{STAGING}/{video_id}.lock", wait)


def _staged(prefix: str, path: str) -> str:
    # Without the suffix, so that a reader's `**/*.parquet` never matches a staged file.
    return prefix + path.rpartition("/")[0].replace("/", "-")


def _has_held_write(dataset: Dataset, video_id: str) -> bool:
    return bool(dataset.staged_writes(video_id, "held"))


def _has_committed_write(dataset: Dataset) -> bool:
    return any(dataset.staged_writes(video_id) for video_id in staged_ids(dataset))
