"""Read lists of episode ids, and find the listed episodes in a dataset.

A list is a Parquet table, or text as people and spreadsheets save it: plain ids, or a table with a column of them.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from wildnav_format.errors import StoreError, UsageError
from wildnav_format.folder import Folder, thread_map
from wildnav_format.parquet import open_parquet
from wildnav_format.snapshot import Shard

COLUMN = "episode_id"
EPISODE_ID = re.compile(r"[0-9a-f]{16}-[0-9]{6,}")
DELIMITER = re.compile(r"[,;\t|]")


def read_ids(folder: Folder, name: str) -> set[str]:
    try:
        if name.lower().endswith(".parquet"):
            with folder.open(name) as file:
                if COLUMN not in (parquet := open_parquet(file)).schema_arrow.names:
                    raise ValueError(f"it has no {COLUMN} column")
                ids = set(parquet.read([COLUMN], use_threads=False)[COLUMN].cast("string").drop_null().to_pylist())
        else:
            ids = set(typed_ids(folder.read(name).decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise UsageError(f"{folder}/{name} is not UTF-8 text. Save it as that, or as 'CSV UTF-8'.") from None
    except (OSError, StoreError, ValueError, csv.Error, pa.ArrowException) as error:
        raise UsageError(
            f"{folder}/{name} cannot be read ({error}). Give an id on each line, or a CSV or Parquet table with an "
            f"{COLUMN} column."
        ) from None
    if not ids:
        raise UsageError(f"{folder}/{name} lists no episode.")
    return ids


def select_episodes(shards: Iterable[Shard], ids: Collection[str], origin: str) -> list[tuple[Shard, list[int]]]:
    """The listed episodes' row numbers in each shard. Every id must be found; `origin` names the list in the error."""
    missing, selected = set(ids), []
    for shard, table in _shards_with(shards, ids, ()):
        own = table[COLUMN].to_pylist()
        selected.append((shard, [row for row, episode_id in enumerate(own) if episode_id in missing]))
        missing.difference_update(own)
    if missing:
        raise UsageError(
            f"{len(missing):,} of the {len(ids):,} episodes of {origin} are not in the dataset, such as "
            f"'{min(missing)[:40]}'. Give the dataset that the list was made from."
        )
    return selected


def find_episodes(shards: Iterable[Shard], ids: pa.Array, columns: Sequence[str]) -> tuple[pa.Table, pa.Array]:
    """The shards that hold any of the episodes, as one table, and the row of each id in it (null if it has none)."""
    tables = [table for _, table in _shards_with(shards, ids.to_numpy(zero_copy_only=False), columns)]
    if not tables:
        return pa.table({}), pa.nulls(len(ids), pa.int32())
    table = pa.concat_tables(tables)
    return table, pc.index_in(ids, table[COLUMN].combine_chunks())


def _shards_with(shards: Iterable[Shard], ids: Iterable[str], columns: Sequence[str]) -> list[tuple[Shard, pa.Table]]:
    """The shards that hold any of the ids, each with its ids and those columns."""
    wanted = frozenset(ids)

    def read(shard: Shard) -> tuple[Shard, pa.Table] | None:
        table = shard.episodes.read([COLUMN])
        if wanted.isdisjoint(table[COLUMN].to_numpy()):
            return None
        return shard, shard.episodes.read([COLUMN, *columns]) if columns else table

    # An episode's id begins with its video's.
    videos = {episode_id.partition("-")[0] for episode_id in wanted}
    return [found for found in thread_map(read, (shard for shard in shards if shard.video_id in videos)) if found]


def typed_ids(text: str) -> Iterator[str]:
    """Parses a list in text. What is not an id is a ValueError, or a mistyped one would be left out unseen."""
    for line, word in _words(text.lower().splitlines()):
        if EPISODE_ID.fullmatch(word):
            yield word
        elif word and not _is_header(word):
            raise ValueError(f"line {line} has {word[:40]!r}, which is not an id such as 5c1e0d9a7b3f2e48-000123")


def _words(lines: list[str]) -> Iterator[tuple[int, str]]:
    """The words that should be ids, with their lines' numbers. Whatever stands above a header is a title."""
    for number, line in enumerate(lines, 1):
        if EPISODE_ID.search(line):
            break
        if any(map(_is_header, DELIMITER.split(line))):
            return _column(lines, number) if DELIMITER.search(line) else _listed(lines, number)
    return _listed(lines, 0)


def _listed(lines: list[str], header_line: int) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines[header_line:], header_line + 1):
        yield from ((number, word) for word in re.split(r"""[\s,;"']+""", line.partition("#")[0]))


def _column(lines: list[str], header_line: int) -> Iterator[tuple[int, str]]:
    header = lines[header_line - 1]
    delimiter = max(",;\t|", key=header.count)
    rows = csv.reader(lines[header_line - 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    place = [*map(_is_header, next(rows))].index(True)
    for cells in rows:
        number = header_line - 1 + rows.line_num
        if "".join(cells).strip() and not cells[0].startswith("# "):
            if len(cells) <= place:
                raise ValueError(f"line {number} has no {COLUMN} cell")
            yield number, cells[place].partition("#")[0].strip()


def _is_header(cell: str) -> bool:
    return re.sub(r"[\W_]+", "_", cell).strip("_") == COLUMN
