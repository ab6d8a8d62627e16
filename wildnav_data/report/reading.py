"""Reading a few columns or rows from many of a dataset's files."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.dataset.layout import Dataset
from wildnav_data.dataset.reading import open_checked
from wildnav_data.io.store import REQUESTS_AT_ONCE
from wildnav_format.schema import Row, TableFile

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


def read_poses(dataset: Dataset, frames: pq.ParquetFile) -> pa.Table:
    if not dataset.store.is_remote:
        return frames.read(POSES, use_threads=False)
    # Arrow would go through the file once for each column.
    return pa.concat_tables(frames.read_row_group(n, POSES, use_threads=False) for n in range(frames.num_row_groups))


def read_columns(dataset: Dataset, file: TableFile, columns: list[str]) -> pa.Table:
    with open_checked(dataset, file) as parquet:
        return parquet.read(columns, use_threads=False)


def rows_at(file: pq.ParquetFile, rows: Iterable[int], columns: list[str] | None = None) -> Iterator[Row]:
    """In the file's order. It reads only the groups that hold them, one at a time."""
    wanted = np.array(sorted(rows), int)
    starts = np.cumsum([0, *(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))])
    groups = np.searchsorted(starts, wanted, side="right") - 1
    for group in np.unique(groups):
        table = file.read_row_group(group, columns, use_threads=False)
        yield from table.take(wanted[groups == group] - starts[group]).to_pylist()
