"""WILD-LongTail, the frozen list of episodes that `wildnav mine` writes."""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wildnav_format.errors import UsageError
from wildnav_model.data.dataset import Dataset
from wildnav_model.data.episodes import Episodes
from wildnav_model.data.files import Folder
from wildnav_model.data.selection import with_ids
from wildnav_model.evaluation.predictions import METADATA_KEY
from wildnav_model.evaluation.truth import Groups


@dataclass(frozen=True, slots=True)
class Benchmark:
    name: str
    version: str
    goal: str
    table: pa.Table

    @classmethod
    def read(cls, location: str) -> "Benchmark":
        tail = Folder.at(location)
        try:
            with tail.parquet("benchmark.parquet") as (file, _):
                facts, table = json.loads(file.metadata.metadata[METADATA_KEY]), file.read(use_threads=False)
            listed = table.select(["episode_id", "is_hard"])
            return cls(f"the benchmark in {tail}", facts["version"], facts["goal"], listed)
        except Exception as error:  # each store has its own errors for a wrong key or address
            raise UsageError(
                f"{tail} holds no benchmark ({error}). `wildnav mine` makes one from predictions on tail_test."
            ) from None

    def episodes(self, dataset: Dataset) -> Episodes:
        dataset.check_task(dataset.task.model_copy(update={"goal": self.goal}), self.name)
        return with_ids(dataset.shards, set(self.table["episode_id"].to_pylist()), self.name)

    def groups(self, ids: pa.Array) -> Groups:
        hard_ids = self.table.filter(self.table["is_hard"])["episode_id"].combine_chunks()
        rows = {"Test-all": np.arange(len(ids)), "Test-hard": pc.indices_nonzero(pc.is_in(ids, hard_ids)).to_numpy()}
        return {("benchmark", name): own for name, own in rows.items() if len(own)}
