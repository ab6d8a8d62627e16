"""Rows to and from Parquet, a few at a time, so that memory does not grow with a video's length."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.dataset.schema import FRAMES, Row

FRAMES_PER_GROUP = 16
"""A training loader reads a whole group for any one picture."""
ROWS_PER_GROUP = 1024


class RowWriter:
    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        self.rows = 0
        self._waiting: list[Row] = []
        self._schema = schema
        is_frames = schema.equals(FRAMES)
        self._group = FRAMES_PER_GROUP if is_frames else ROWS_PER_GROUP
        # Frames are nearly all JPEG, which gains nothing from compression, dictionaries or statistics.
        self._writer = (
            pq.ParquetWriter(file, schema, compression="none", use_dictionary=False, write_statistics=["video_id", "t"])
            if is_frames
            else pq.ParquetWriter(file, schema, compression="zstd")
        )

    def add(self, row: Row) -> None:
        self.rows += 1
        self._waiting.append(row)
        if len(self._waiting) == self._group:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        rows, self._waiting = self._waiting, []
        if rows:
            self._writer.write_table(pa.Table.from_pylist(rows, self._schema))


def read_rows(file: BinaryIO, without: str | None = None) -> Iterator[Row]:
    yield from rows_of(open_parquet(file), without)


def open_parquet(file: BinaryIO) -> pq.ParquetFile:
    # Reading ahead leaves Python's buffers to Arrow's threads, which abort the process if it is exiting by then.
    return pq.ParquetFile(file, pre_buffer=False)


def rows_of(parquet: pq.ParquetFile, without: str | None = None) -> Iterator[Row]:
    columns = [name for name in parquet.schema_arrow.names if name != without]
    for group in range(parquet.num_row_groups):
        yield from parquet.read_row_group(group, columns, use_threads=False).to_pylist()
