"""WILD-LongTail, the frozen list of episodes that `wildnav mine` writes."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wildnav_model.data.dataset import Dataset
from wildnav_model.data.episodes import Episodes
from wildnav_model.data.selection import with_ids
from wildnav_model.errors import UsageError
from wildnav_model.evaluation.predictions import METADATA_KEY
from wildnav_model.evaluation.truth import Groups


@dataclass(frozen=True, slots=True)
class Benchmark:
    path: Path
    version: str
    goal: str
    table: pa.Table

    @classmethod
    def read(cls, tail: Path) -> "Benchmark":
        path = tail / "benchmark.parquet"
        try:
            facts = json.loads(pq.read_schema(path).metadata[METADATA_KEY])
            return cls(path, facts["version"], facts["goal"], pq.read_table(path, columns=["episode_id", "is_hard"]))
        except (OSError, TypeError, KeyError, ValueError) as error:
            raise UsageError(
                f"{tail} holds no benchmark ({error}). `wildnav mine` makes one from predictions on tail_test."
            ) from None

    def episodes(self, dataset: Dataset) -> Episodes:
        dataset.check_task(dataset.task.model_copy(update={"goal": self.goal}), str(self.path))
        return with_ids(dataset.shards, set(self.table["episode_id"].to_pylist()), str(self.path))

    def groups(self, ids: pa.Array) -> Groups:
        hard_ids = self.table.filter(self.table["is_hard"])["episode_id"].combine_chunks()
        rows = {"Test-all": np.arange(len(ids)), "Test-hard": pc.indices_nonzero(pc.is_in(ids, hard_ids)).to_numpy()}
        return {("benchmark", name): own for name, own in rows.items() if len(own)}
