"""The subsets that mining writes: the frozen WILD-LongTail benchmark, and the paper's three fine-tuning sets."""

import hashlib
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.longtail import ranking
from wildnav_data.longtail.columns import points
from wildnav_data.longtail.corpus import BENCHMARK_SPLIT, MINING_SPLIT, Corpus
from wildnav_data.longtail.tail import Benchmark
from wildnav_format.id_lists import find_episodes
from wildnav_format.schema import METADATA_KEY
from wildnav_format.snapshot import Snapshot

POOLS = (MINING_SPLIT, "train")
"""The fine-tuning sets are sampled from the first of these splits that was predicted."""


@dataclass(frozen=True, slots=True)
class FrozenBenchmark:
    """The episodes of tail_test, and which of them were hard when the benchmark was frozen."""

    info: Benchmark
    file: bytes

    @classmethod
    def read(cls, file: bytes) -> "FrozenBenchmark":
        metadata = pq.ParquetFile(pa.BufferReader(file)).metadata.metadata[METADATA_KEY]
        return cls(msgspec.json.decode(metadata, type=Benchmark), file)

    def fits(self, snapshot: Snapshot, goal: str) -> bool:
        """Whether the dataset still has all its episodes, in their split and with the same labels."""
        frozen = pq.ParquetFile(pa.BufferReader(self.file)).read(use_threads=False)
        ids = frozen["episode_id"].combine_chunks()
        table, found = find_episodes(snapshot.shards(), ids, ["split", "future", "goal"])
        if found.null_count:
            return False
        table = table.take(found)
        version = _version(frozen, goal, points(table["future"]), points(table["goal"]))
        return version == self.info.version and table["split"].unique().to_pylist() == [BENCHMARK_SPLIT]


def freeze(held_out: Corpus | None, policy: str) -> FrozenBenchmark | None:
    if held_out is None or not held_out.is_scored.any():
        return None
    is_hard, goal = ranking.hard(held_out.ade, held_out.fde), held_out.settings.episodes.goal
    table = pa.table({"episode_id": held_out.ids, "is_hard": is_hard})
    version = _version(table, goal, held_out.future, held_out.goal)
    info = Benchmark(version=version, goal=goal, policy=policy, episodes=len(table), hard=int(is_hard.sum()))
    file = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata({METADATA_KEY: msgspec.json.encode(info)}), file, compression="zstd")
    return FrozenBenchmark(info, file.getvalue().to_pybytes())


def _version(table: pa.Table, goal: str, futures: np.ndarray, goals: np.ndarray) -> str:
    """A hash of the episodes and their labels. Scores are comparable when it is the same."""
    listed = msgspec.json.encode([goal, table.to_pydict()])
    return hashlib.sha256(listed + futures.astype("<f4").tobytes() + goals.astype("<f4").tobytes()).hexdigest()[:12]


def pool_of(corpus: Corpus) -> str | None:
    return next((split for split in POOLS if split in corpus.split.names), None)


def sample_sets(
    corpus: Corpus, split: str, is_hard: np.ndarray, is_suspect: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """The rows of each fine-tuning set, all of one size; nothing if the split has no hard episode to learn from.

    No set holds a suspect label or an episode that is evaluated on.
    """
    in_split = corpus.split.equals(split)
    in_pool = in_split & ~is_suspect
    if not (is_hard & in_pool).any():
        # Where several splits stand in for the mining set, a few events in another can fill the whole hard set.
        is_hard = ranking.hard(np.where(in_split, corpus.ade, np.nan), np.where(in_split, corpus.fde, np.nan))
    hard = np.flatnonzero(is_hard & in_pool)
    if not len(hard):
        return {}
    random, pool = np.random.default_rng(seed), np.flatnonzero(in_pool)
    others = np.setdiff1d(pool, hard)
    replayed = random.choice(others, min(len(hard) // 2, len(others)), replace=False)
    return {
        "random": np.sort(random.choice(pool, len(hard), replace=False)),
        "hard": hard,
        "hard_random": np.union1d(random.choice(hard, len(hard) - len(replayed), replace=False), replayed),
    }
