"""Write and read Parquet with checksums, a row group at a time, so that memory does not grow with a video's length."""

import io
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_format.errors import SourceError
from wildnav_format.schema import FRAMES, Row

FRAMES_PER_GROUP = 16
"""A training loader reads a whole group for any one image."""
ROWS_PER_GROUP = 1024
FOOTER_CHECKSUM = b"footer-crc32="
"""In a footer, before eight hex digits: the CRC-32 of the rest of it. It also says that the pages have checksums."""


class DamagedFile(SourceError, pa.ArrowException):
    """A page failed its checksum. Arrow reports that as an OSError, which would blame the machine."""


class _Sink(io.RawIOBase):
    """Lets the footer be held back, since Parquet has no checksum for it."""

    def __init__(self, target: BinaryIO) -> None:
        self.target = target

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self.target.write(data)


class RowWriter:
    """Writes a table's file, with checksums for its pages and its footer."""

    def __init__(self, file: BinaryIO, schema: pa.Schema, metadata: Mapping[bytes, bytes] = {}) -> None:
        self.rows = 0
        self._waiting: list[Row] = []
        self._schema = schema
        is_frames = schema.equals(FRAMES)
        self._group = FRAMES_PER_GROUP if is_frames else ROWS_PER_GROUP
        # Frames are nearly all JPEG, which gains nothing from compression, dictionaries or statistics.
        plain = {"compression": "none", "use_dictionary": False, "write_statistics": ["video_id", "t"]}
        options = plain if is_frames else {"compression": "zstd"}
        self._sink = _Sink(file)
        self._writer = pq.ParquetWriter(self._sink, schema, write_page_checksum=True, **options)
        self._writer.add_key_value_metadata({**metadata, b"wildnav.checksums": FOOTER_CHECKSUM + b"0" * 8})

    def add(self, row: Row) -> None:
        self.rows += 1
        self._waiting.append(row)
        if len(self._waiting) == self._group:
            self._flush()

    def add_table(self, table: pa.Table) -> None:
        self._flush()
        self.rows += len(table)
        self._writer.write_table(table, self._group)

    def close(self) -> None:
        self._flush()
        held = io.BytesIO()
        file, self._sink.target = self._sink.target, held
        self._writer.close()
        end = held.getvalue()
        before, mark, after = end.rpartition(FOOTER_CHECKSUM)
        footer = before[len(end) - _footer_bytes(end) :] + mark + after[8:]
        file.write(before + mark + _crc32(footer) + after[8:])

    def _flush(self) -> None:
        rows, self._waiting = self._waiting, []
        if rows:
            self._writer.write_table(pa.Table.from_pylist(rows, self._schema))


def read_rows(file: BinaryIO, without: str | None = None) -> Iterator[Row]:
    yield from rows_of(open_parquet(file), without)


def open_parquet(
    file: BinaryIO, kind: type[pq.ParquetFile] = pq.ParquetFile, footer: pq.FileMetaData | None = None
) -> pq.ParquetFile:
    # Reading ahead leaves Python's buffers to Arrow's threads, which abort the process if it is exiting by then.
    return kind(file, metadata=footer, pre_buffer=False, page_checksum_verification=True)


def has_sound_checksums(file: BinaryIO) -> bool:
    """Whether its footer has a checksum and matches it. Then reading any damaged page of it would raise."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - 8, 0))
    file.seek(max(size - _footer_bytes(file.read(8)), 0))
    before, mark, after = file.read().rpartition(FOOTER_CHECKSUM)
    return bool(mark) and after[:8] == _crc32(before + mark + after[8:])


def rows_of(parquet: pq.ParquetFile, without: str | None = None) -> Iterator[Row]:
    columns = [name for name in parquet.schema_arrow.names if name != without]
    for group in range(parquet.num_row_groups):
        try:
            table = parquet.read_row_group(group, columns, use_threads=False)
        except OSError as error:
            if error.errno:
                raise
            raise DamagedFile(f"a Parquet file is damaged: {str(error).strip()}") from None
        yield from table.to_pylist()


def rows_at(parquet: pq.ParquetFile, rows: Iterable[int], columns: list[str] | None = None) -> Iterator[Row]:
    """The rows with these numbers, in the file's order. It reads only the groups that hold them, one at a time."""
    wanted, starts = np.array(sorted(rows), int), group_starts(parquet)
    groups = np.searchsorted(starts, wanted, side="right") - 1
    for group in np.unique(groups):
        table = parquet.read_row_group(group, columns, use_threads=False)
        yield from table.take(wanted[groups == group] - starts[group]).to_pylist()


def group_starts(parquet: pq.ParquetFile) -> np.ndarray:
    """The number of each row group's first row."""
    sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
    return np.cumsum([0, *sizes[:-1]])


def _footer_bytes(end: bytes) -> int:
    """The footer's size, with the eight bytes that end the file: its length, and PAR1."""
    return int.from_bytes(end[-8:-4], "little") + 8


def _crc32(data: bytes) -> bytes:
    return b"%08x" % zlib.crc32(data)
