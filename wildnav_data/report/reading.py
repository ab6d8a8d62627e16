"""Reading a few columns or rows from many of a dataset's files."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.dataset.layout import Dataset
from wildnav_data.dataset.schema import Row
from wildnav_data.errors import SourceError
from wildnav_data.report.sql import is_remote

LOCAL_THREADS, REMOTE_THREADS = 4, 16

Item = TypeVar("Item")
Result = TypeVar("Result")


def each(dataset: Dataset, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    pool = ThreadPoolExecutor(REMOTE_THREADS if is_remote(dataset.store.root) else LOCAL_THREADS)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def opened(dataset: Dataset, path: str) -> Iterator[pq.ParquetFile]:
    try:
        with dataset.store.open(path) as file:
            yield pq.ParquetFile(file, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise SourceError(
            f"{dataset.store.root}/{path} cannot be read ({error}). "
            "If a build is running, try again after it. Otherwise `wildnav verify` says what is wrong."
        ) from None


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
