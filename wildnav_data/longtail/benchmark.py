"""WILD-LongTail: the episodes of tail_test, and which of them were hard when it was frozen."""

import hashlib
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.dataset.layout import Dataset
from wildnav_data.longtail import ranking
from wildnav_data.longtail.columns import points
from wildnav_data.longtail.corpus import Corpus, find_episodes
from wildnav_data.longtail.predictions import METADATA_KEY
from wildnav_data.longtail.tail import Benchmark

SPLIT = "tail_test"


@dataclass(frozen=True, slots=True)
class Frozen:
    about: Benchmark
    file: bytes

    @classmethod
    def read(cls, file: bytes) -> "Frozen":
        said = pq.ParquetFile(pa.BufferReader(file)).metadata.metadata[METADATA_KEY]
        return cls(msgspec.json.decode(said, type=Benchmark), file)

    def fits(self, dataset: Dataset, goal: str) -> bool:
        """Whether the dataset still has all its episodes, in their split and with the same labels."""
        frozen = pq.ParquetFile(pa.BufferReader(self.file)).read(use_threads=False)
        table, found = find_episodes(dataset, frozen["episode_id"].combine_chunks(), ["split", "future", "goal"])
        if found.null_count:
            return False
        table = table.take(found)
        version = _version(frozen, goal, points(table["future"]), points(table["goal"]))
        return version == self.about.version and table["split"].unique().to_pylist() == [SPLIT]


def freeze(corpus: Corpus, policy: str) -> Frozen | None:
    rows = np.flatnonzero(corpus.split.equals(SPLIT))
    if not corpus.is_scored[rows].any():
        return None
    is_hard, goal = ranking.hard(corpus.ade[rows], corpus.fde[rows]), corpus.settings.episodes.goal
    table = pa.table({"episode_id": corpus.ids.take(rows), "is_hard": is_hard})
    version = _version(table, goal, corpus.future[rows], corpus.goal[rows])
    about = Benchmark(version=version, goal=goal, policy=policy, episodes=len(rows), hard=int(is_hard.sum()))
    file = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata({METADATA_KEY: msgspec.json.encode(about)}), file, compression="zstd")
    return Frozen(about, file.getvalue().to_pybytes())


def _version(table: pa.Table, goal: str, futures: np.ndarray, goals: np.ndarray) -> str:
    """Scores can be compared when this is the same, so it covers the labels as well as the list."""
    listed = msgspec.json.encode([goal, table.to_pydict()])
    return hashlib.sha256(listed + futures.astype("<f4").tobytes() + goals.astype("<f4").tobytes()).hexdigest()[:12]
