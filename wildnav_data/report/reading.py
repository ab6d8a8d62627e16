"""Reading a few columns or rows from many of a dataset's files."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.dataset.layout import Dataset
from wildnav_data.dataset.schema import Row
from wildnav_data.errors import SourceError
from wildnav_data.storage import REQUESTS_AT_ONCE

LOCAL_THREADS = 4
POSES = ["t", "x", "y", "segment"]

Item = TypeVar("Item")
Result = TypeVar("Result")


def each(dataset: Dataset, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """After a failure it waits for the work that has begun, which may be writing."""
    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE if dataset.store.is_remote else LOCAL_THREADS)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def opened(dataset: Dataset, path: str) -> Iterator[pq.ParquetFile]:
    try:
        with _open(dataset, path) as file:
            yield pq.ParquetFile(file, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise SourceError(
            f"{dataset.store.root}/{path} cannot be read ({error}). "
            "If a build is running, try again after it. Otherwise `wildnav verify` says what is wrong."
        ) from None


def _open(dataset: Dataset, path: str) -> BinaryIO:
    if dataset.store.is_remote and path.startswith("frames/"):
        from wildnav_data.report.ranges import open_in_ranges

        return open_in_ranges(str(dataset.store.location(path)))
    return dataset.store.open(path)


def read_poses(dataset: Dataset, frames: pq.ParquetFile) -> pa.Table:
    if not dataset.store.is_remote:
        return frames.read(POSES, use_threads=False)
    # Arrow would go through the file once for each column.
    return pa.concat_tables(frames.read_row_group(n, POSES, use_threads=False) for n in range(frames.num_row_groups))


def read_columns(dataset: Dataset, path: str, columns: list[str]) -> pa.Table:
    with opened(dataset, path) as file:
        return file.read(columns, use_threads=False)


def rows_at(file: pq.ParquetFile, rows: Iterable[int], columns: list[str] | None = None) -> Iterator[Row]:
    """In the file's order. It reads only the groups that hold them, one at a time."""
    wanted = np.array(sorted(rows), int)
    starts = np.cumsum([0, *(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))])
    groups = np.searchsorted(starts, wanted, side="right") - 1
    for group in np.unique(groups):
        table = file.read_row_group(group, columns, use_threads=False)
        yield from table.take(wanted[groups == group] - starts[group]).to_pylist()
