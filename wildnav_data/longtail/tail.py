"""The files that `wildnav mine` writes: schemas, reading and replacing. docs/mine.md explains every column."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.io.output import OutputFolder
from wildnav_data.io.store import Store
from wildnav_format.errors import UsageError
from wildnav_format.folder import size_and_sha256
from wildnav_format.schema import Row

SUMMARY = "tail.json"
BENCHMARK = "benchmark.parquet"
SETS = ("random", "hard", "hard_random")
NO_CLUSTER = -1
ROWS_PER_GROUP = 65_536

_TEXT, _COUNT, _NUMBER, _FLAG = pa.string(), pa.int32(), pa.float64(), pa.bool_()
_TEXTS = pa.list_(_TEXT)
_ARROW = (pa.Array, pa.ChunkedArray)


def _table(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns)


TABLES = {
    "episodes": _table(
        episode_id=_TEXT,
        features=_TEXTS,
        rarity=_NUMBER,
        is_rare=_FLAG,
        is_hard=_FLAG,
        cluster=_COUNT,
        video_id=_TEXT,
        t=_COUNT,
        split=_TEXT,
        ade=_NUMBER,
        fde=_NUMBER,
        pattern=_TEXT,
        suspect=_TEXT,
        event=_COUNT,
        causes=_TEXTS,
        cause_source=_TEXT,
        reflection=_TEXT,
        map_x=_NUMBER,
        map_y=_NUMBER,
        scene_features=_TEXTS,
        scene_rarity=_NUMBER,
        is_scene_rare=_FLAG,
        rare_for=_TEXTS,
    ),
    "patterns": _table(
        pattern=_TEXT,
        episodes=_COUNT,
        hard=_COUNT,
        rare=_COUNT,
        share=_NUMBER,
        ade=_NUMBER,
        fde=_NUMBER,
        risk=_NUMBER,
        risk_share=_NUMBER,
        scene_rare=_COUNT,
    ),
    "clusters": _table(
        cluster=_COUNT,
        name=_TEXT,
        features=_TEXTS,
        episodes=_COUNT,
        events=_COUNT,
        videos=_COUNT,
        rare=_COUNT,
        suspect=_COUNT,
        hard_rate=_NUMBER,
        ade=_NUMBER,
        fde=_NUMBER,
        map_x=_NUMBER,
        map_y=_NUMBER,
        example_id=_TEXT,
        scene_rare=_COUNT,
    ),
    "enrichment": _table(
        cluster=_COUNT,
        cause=_TEXT,
        support=_COUNT,
        share=_NUMBER,
        baseline=_NUMBER,
        enrichment=_NUMBER,
        p_value=_NUMBER,
        q_value=_NUMBER,
        is_enriched=_FLAG,
    ),
    "events": _table(
        event=_COUNT,
        video_id=_TEXT,
        start_s=_COUNT,
        end_s=_COUNT,
        episodes=_COUNT,
        example_id=_TEXT,
        ade=_NUMBER,
        fde=_NUMBER,
        pattern=_TEXT,
        cluster=_COUNT,
        causes=_TEXTS,
        suspect=_TEXT,
    ),
    "collect": _table(
        rank=_COUNT,
        pattern=_TEXT,
        patterns=_TEXTS,
        priority=_NUMBER,
        is_scarce=_FLAG,
        episodes=_COUNT,
        events=_COUNT,
        videos=_COUNT,
        ade=_NUMBER,
        city=_TEXT,
        example_id=_TEXT,
    ),
    "coverage": _table(
        condition=_TEXT,
        status=_TEXT,
        episodes=_COUNT,
        videos=_COUNT,
        known=_COUNT,
        unknown=_COUNT,
        events=_COUNT,
        ade=_NUMBER,
        example_id=_TEXT,
    ),
}


class Benchmark(msgspec.Struct, frozen=True, kw_only=True):
    version: str
    goal: str
    policy: str
    """Whose errors chose Test-hard."""
    episodes: int
    hard: int


class Sets(msgspec.Struct, frozen=True, kw_only=True):
    split: str
    episodes: int
    """In each of the three."""


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """tail.json."""

    format: Literal["wildnav-tail"]
    policy: str
    goal: str
    seed: int
    splits: dict[str, int]
    episodes: int
    unscored: int
    rare: int
    hard: int
    rare_and_hard: int
    scene_rare: int | None = None
    """None in a tail from before the scene rarity, which lacks its columns and the coverage too."""
    scene_rare_and_hard: int | None = None
    suspect: int
    suspect_hard: int
    events: int
    clusters: int
    ade: float
    fde: float
    rare_from: float | None
    scene_rare_from: float | None = None
    hard_ade_from: float | None
    hard_fde_from: float | None
    teacher: str | None
    causes: dict[str, int]
    """Events by cause."""
    benchmark: Benchmark | None
    sets: Sets | None
    notes: dict[str, str]
    """By topic: what was not done, and the remedy."""
    files: dict[str, str] = {}
    """The SHA-256 of each of the others."""


def table_of(name: str, /, **columns: Any) -> pa.Table:
    """NaN becomes null. Arrow's arrays are taken as they are, so texts can stay coded until Parquet stores them."""
    return pa.table(
        {
            field.name: column if isinstance(column, _ARROW) else pa.array(column, field.type, from_pandas=True)
            for field in TABLES[name]
            for column in [columns[field.name]]
        }
    )


def table_bytes(table: pa.Table) -> bytes:
    file = pa.BufferOutputStream()
    # Without Arrow's own schema, coded texts are read back as plain ones.
    pq.write_table(table, file, compression="zstd", store_schema=False, row_group_size=ROWS_PER_GROUP)
    return file.getvalue().to_pybytes()


def table_path(name: str) -> str:
    return f"{name}.parquet"


def set_path(name: str) -> str:
    return f"sets/{name}.txt"


@dataclass(frozen=True, slots=True)
class Tail:
    store: Store
    summary: Summary

    @classmethod
    def open(cls, location: str) -> "Tail":
        store = Store.at(location)
        if not store.exists(SUMMARY):
            raise UsageError(f"{location} holds no mined tail: it has no {SUMMARY}. `wildnav mine` makes one.")
        return cls(store, _read_summary(store))

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        """Each of `TABLES` is always there, though it may have no rows. Most of episodes' size is its features."""
        if name == "coverage" and self.summary.scene_rare is None:
            return TABLES[name].empty_table()
        with self.store.open(table_path(name)) as file:
            return pq.ParquetFile(file, pre_buffer=False).read(columns, use_threads=False)

    def rare_scenes(self) -> list[Row]:
        """The rare scenes by what they are rare for, with the rarest episode of each. The rarest come first."""
        if not self.summary.scene_rare:
            return []
        table = self.table("episodes", ["episode_id", "video_id", "scene_rarity", "is_scene_rare", "rare_for"])
        groups = defaultdict(list)
        for row in table.filter(table["is_scene_rare"]).sort_by([("scene_rarity", "descending")]).to_pylist():
            groups[frozenset(row["rare_for"])].append(row)
        return [
            {
                "name": " + ".join(rows[0]["rare_for"]),
                "episodes": len(rows),
                "videos": len({row["video_id"] for row in rows}),
                "example_id": rows[0]["episode_id"],
            }
            for rows in groups.values()
        ]


def _read_summary(store: Store) -> Summary:
    try:
        return msgspec.json.decode(store.read(SUMMARY), type=Summary)
    except msgspec.DecodeError as error:
        raise UsageError(
            f"{store.root}/{SUMMARY} is not as `wildnav mine` writes it ({error}). Mine into a new or empty folder."
        ) from None


class TailFolder:
    """The folder that mining replaces. Opening it refuses, before any work, one that holds someone else's files."""

    def __init__(self, location: str) -> None:
        self._store = Store.at(location)
        self._output = OutputFolder(self._store, ".mining", "mined tail", SUMMARY, _own_files, never_absent=[BENCHMARK])
        self._output.check()

    def benchmark(self) -> bytes | None:
        """The benchmark that is frozen there, if any."""
        return self._store.read(BENCHMARK) if self._store.exists(BENCHMARK) else None

    def replace(self, files: dict[str, bytes], summary: Summary) -> None:
        digests = {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}
        text = msgspec.json.format(msgspec.json.encode(msgspec.structs.replace(summary, files=digests))) + b"\n"
        with self._output.replacing() as staged:
            if self.benchmark() not in (None, files.get(BENCHMARK)):
                raise UsageError(
                    f"Another run has just frozen a benchmark in {self._store.root}. Run the command again."
                )
            for path, data in (files | {SUMMARY: text}).items():
                (staged / path).parent.mkdir(exist_ok=True)
                (staged / path).write_bytes(data)


def _own_files(store: Store) -> list[str] | None:
    """The files of the earlier tail, or None if there is none. Refuses a file that was edited since."""
    if not store.exists(SUMMARY):
        return None
    digests = _read_summary(store).files
    paths = list(filter(store.exists, [*map(table_path, TABLES), BENCHMARK, *map(set_path, SETS)]))
    for path in paths:
        if store.is_folder(path) or size_and_sha256(store, path)[1] != digests.get(path):
            raise UsageError(
                f"{store.root}/{path} is not as `wildnav mine` left it, and would be lost. Move it away, or give "
                "another folder."
            )
    return [*paths, SUMMARY]
