"""Bring a format 1 dataset to the present format. Only episodes and videos are rewritten; they hold no images.

dataset.json changes first, so that older releases keep out. Then each video's episodes are replaced, and its record
last. Every step is atomic and leaves the video readable, so any run can take up the work where another was killed.
"""

import contextlib
import fnmatch
import hashlib
import io

import msgspec
import pyarrow as pa

from wildnav_data.dataset.commit import lock_video, put_description, record_bytes
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.io.leases import Lease
from wildnav_format.dataset import STAGING, table_path
from wildnav_format.format_1 import MIGRATED_FROM, migrated_from, open_any_format
from wildnav_format.parquet import RowWriter
from wildnav_format.schema import EPISODES, FORMAT_VERSION, TableFile


def migrate(dataset: Dataset) -> None:
    """Does nothing to a dataset of the present format. It returns once every video is done, by this run or another."""
    if _has_old_description(dataset):
        with dataset.lease() as lease:
            if description := dataset.description():  # another run may have changed the settings since
                put_description(dataset, msgspec.structs.replace(description, format_version=FORMAT_VERSION), lease)
    old = [video_id for video_id, record in dataset.records().items() if record.format_version < FORMAT_VERSION]
    if old:
        for name in fnmatch.filter(dataset.store.listing(STAGING), "videos.*.index"):  # they hold the old records
            dataset.store.delete_file(f"{STAGING}/{name}")
    dataset.store.map(lambda video_id: _migrate_video(dataset, video_id), old)


def _has_old_description(dataset: Dataset) -> bool:
    description = dataset.description()
    return description is not None and description.format_version < FORMAT_VERSION


def _migrate_video(dataset: Dataset, video_id: str) -> None:
    with lock_video(dataset, video_id) as lease:
        record = dataset.record(video_id)
        if record is None or record.format_version == FORMAT_VERSION:
            return
        files = [_migrate_episodes(dataset, video_id, file, lease) if _is_old(file) else file for file in record.files]
        # With a damaged file it keeps its old version, so that a later run migrates the file once it is restored.
        version = record.format_version if any(map(_is_old, files)) else FORMAT_VERSION
        row = record_bytes(msgspec.structs.replace(record, files=files, format_version=version))
        _replace(dataset, video_id, table_path("videos", video_id), row, lease)
        dataset.store.delete(f"{STAGING}/{video_id}")


def _is_old(file: TableFile) -> bool:
    return file.table == "episodes" and not file.migrated_from


def _migrate_episodes(dataset: Dataset, video_id: str, file: TableFile, lease: Lease) -> TableFile:
    """Leaves a missing or damaged file for `verify` to name: in a new file, the damage would get good checksums."""
    try:
        data = dataset.store.read(file.path)
        if hashlib.sha256(data).hexdigest() == file.sha256:
            data = _with_new_columns(data, file.sha256)
            _replace(dataset, video_id, file.path, data, lease)
        elif migrated_from(io.BytesIO(data)) == file.sha256:  # by a run that was killed before it wrote the record
            open_any_format(io.BytesIO(data)).read(use_threads=False)  # checks the pages
        else:
            return file
    except (OSError, pa.ArrowException) as error:
        if getattr(error, "errno", None) and not isinstance(error, FileNotFoundError):
            raise  # the machine's fault, and not the file's
        return file
    return TableFile(file.path, file.rows, len(data), hashlib.sha256(data).hexdigest(), migrated_from=file.sha256)


def _with_new_columns(old: bytes, sha256: str) -> bytes:
    new = io.BytesIO()
    with contextlib.closing(RowWriter(new, EPISODES, {MIGRATED_FROM: sha256.encode()})) as writer:
        writer.add_table(open_any_format(io.BytesIO(old)).read(use_threads=False))
    return new.getvalue()


def _replace(dataset: Dataset, video_id: str, path: str, data: bytes, lease: Lease) -> None:
    lease.confirm()
    dataset.store.put(path, data, via=f"{STAGING}/{video_id}/migrated.part")
