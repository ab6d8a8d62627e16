"""WILD-LongTail: the episodes of tail_test, and which of them were hard when it was frozen."""

import hashlib
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.dataset.reading import Snapshot
from wildnav_data.longtail import ranking
from wildnav_data.longtail.columns import points
from wildnav_data.longtail.corpus import BENCHMARK_SPLIT, Corpus, find_episodes
from wildnav_data.longtail.predictions import METADATA_KEY
from wildnav_data.longtail.tail import Benchmark


@dataclass(frozen=True, slots=True)
class Frozen:
    about: Benchmark
    file: bytes

    @classmethod
    def read(cls, file: bytes) -> "Frozen":
        said = pq.ParquetFile(pa.BufferReader(file)).metadata.metadata[METADATA_KEY]
        return cls(msgspec.json.decode(said, type=Benchmark), file)

    def fits(self, snapshot: Snapshot, goal: str) -> bool:
        """Whether the dataset still has all its episodes, in their split and with the same labels."""
        frozen = pq.ParquetFile(pa.BufferReader(self.file)).read(use_threads=False)
        table, found = find_episodes(snapshot, frozen["episode_id"].combine_chunks(), ["split", "future", "goal"])
        if found.null_count:
            return False
        table = table.take(found)
        version = _version(frozen, goal, points(table["future"]), points(table["goal"]))
        return version == self.about.version and table["split"].unique().to_pylist() == [BENCHMARK_SPLIT]


def freeze(held_out: Corpus | None, policy: str) -> Frozen | None:
    if held_out is None or not held_out.is_scored.any():
        return None
    is_hard, goal = ranking.hard(held_out.ade, held_out.fde), held_out.settings.episodes.goal
    table = pa.table({"episode_id": held_out.ids, "is_hard": is_hard})
    version = _version(table, goal, held_out.future, held_out.goal)
    about = Benchmark(version=version, goal=goal, policy=policy, episodes=len(table), hard=int(is_hard.sum()))
    file = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata({METADATA_KEY: msgspec.json.encode(about)}), file, compression="zstd")
    return Frozen(about, file.getvalue().to_pybytes())


def _version(table: pa.Table, goal: str, futures: np.ndarray, goals: np.ndarray) -> str:
    """Scores can be compared when this is the same, so it covers the labels as well as the list."""
    listed = msgspec.json.encode([goal, table.to_pydict()])
    return hashlib.sha256(listed + futures.astype("<f4").tobytes() + goals.astype("<f4").tobytes()).hexdigest()[:12]
