"""Format 1, which releases up to 0.4 wrote. It is read as it is, and the first write migrates it.

Format 2 only adds tables, and columns of episodes and videos. A migrated file of episodes names the file that it was
made from, so a reader that expects that one can go on with it.
"""

import json
from collections.abc import Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_format.parquet import has_sound_checksums, open_parquet
from wildnav_format.schema import EPISODES, TABLES, VIDEOS, Row

MIGRATED_FROM = b"wildnav.migrated_from"
"""In a file's Parquet metadata: the SHA-256 of the format 1 file whose rows it has."""

_NEW_IN_EPISODES = ("expected_error_m", "time_of_day", "weather", "place", "surface", "object_tracks")
_NEW_IN_VIDEOS = (
    *("given_gpx", "given_image_rate_hz", "chapters", "time_scale"),
    *("format_version", "stage_versions", "blurring_version"),
    *("scene", "migrated_from"),  # of backends, and of files
)


def _without(kind: pa.DataType, names: Sequence[str]) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(_without(kind.value_type, names))
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _without(field.type, names) for field in kind if field.name not in names})
    return kind


SCHEMAS = TABLES | {
    "episodes": pa.schema(_without(pa.struct(EPISODES), _NEW_IN_EPISODES)),
    "videos": pa.schema(_without(pa.struct(VIDEOS), _NEW_IN_VIDEOS)),
}


class _OldEpisodes(pq.ParquetFile):
    """Reads the columns that format 1 lacks as null."""

    def read(self, columns: Sequence[str] | None = None, **options: Any) -> pa.Table:
        return self.read_row_groups(range(self.num_row_groups), columns, **options)

    def read_row_group(self, i: int, columns: Sequence[str] | None = None, **options: Any) -> pa.Table:
        return self.read_row_groups([i], columns, **options)

    def read_row_groups(self, groups: Sequence[int], columns: Sequence[str] | None = None, **options: Any) -> pa.Table:
        columns = EPISODES.names if columns is None else columns
        table = super().read_row_groups(groups, [name for name in columns if name not in _NEW_IN_EPISODES], **options)
        for field in (EPISODES.field(name) for name in _NEW_IN_EPISODES if name in columns):
            table = table.append_column(field, pa.nulls(len(table), field.type))
        return table.select(list(dict.fromkeys(name.partition(".")[0] for name in columns)))


def open_any_format(file: BinaryIO) -> pq.ParquetFile:
    """Opens a table's file, from which every column of the present format can then be read."""
    parquet = open_parquet(file)
    if parquet.schema_arrow.names == SCHEMAS["episodes"].names:
        return open_parquet(file, _OldEpisodes, parquet.metadata)
    return parquet


def upgraded_row(video: Row) -> Row:
    """A row of videos, with what can be worked out of the values that format 1 lacks. The record has the defaults."""
    if "format_version" in video:
        return video
    is_blurred = not json.loads(video["settings"])["perceive"]["keep_faces"]
    return video | {"backends": video["backends"] | {"scene": None}, "blurring_version": 1 if is_blurred else None}


def migrated_from(file: BinaryIO) -> str | None:
    """The SHA-256 of the file that a migration made it from, if it is such a file and its footer is sound."""
    if not has_sound_checksums(file):
        return None
    return open_parquet(file).metadata.metadata.get(MIGRATED_FROM, b"").decode() or None
