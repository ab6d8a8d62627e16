"""The labels of the episodes that are scored, and the benchmark that may select them."""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wildnav_format.errors import UsageError
from wildnav_format.folder import Folder
from wildnav_format.parquet import open_parquet
from wildnav_format.scene_tags import TAGS, UNKNOWN
from wildnav_format.schema import METADATA_KEY
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.data.dataset import Dataset, Episodes, points, with_ids
from wildnav_model.task import Task

NO_SCENARIO = "other"

Groups = dict[tuple[str, str], np.ndarray]
"""The rows of each (kind of group, name)."""


@dataclass(frozen=True, slots=True)
class GroundTruth:
    ids: pa.Array
    video: np.ndarray
    """Each episode's video, numbered from 0."""
    history: np.ndarray
    goal: np.ndarray
    future: np.ndarray
    meta_action: np.ndarray
    arrived: np.ndarray
    groups: Groups

    @classmethod
    def of(cls, episodes: Episodes, task: Task) -> "GroundTruth":
        columns = ("episode_id", "video_id", "city", "history", "goal", "future", "meta_action", "arrived", "scenarios")
        table = pa.concat_tables(table for _, table in episodes.tables(*columns, *TAGS)).combine_chunks()
        rows = np.arange(len(table))
        scenarios = table["scenarios"].chunk(0)
        groups = {("all", "all"): rows}
        groups |= _grouped("city", table["city"].chunk(0), rows)
        groups |= _grouped("meta_action", table["meta_action"].chunk(0), rows)
        groups |= _grouped("scenario", scenarios.flatten(), scenarios.value_parent_indices().to_numpy())
        if len(plain := np.flatnonzero(scenarios.value_lengths().to_numpy() == 0)):
            groups["scenario", NO_SCENARIO] = plain
        for tag in TAGS:
            if table[tag].null_count < len(table):
                groups |= _grouped(tag, table[tag].chunk(0).fill_null(UNKNOWN), rows)
        return cls(
            ids=table["episode_id"].chunk(0),
            video=table["video_id"].chunk(0).dictionary_encode().indices.to_numpy(),
            history=points(table["history"], HISTORY_STEPS, 2),
            goal=points(table["goal"], 2),
            future=points(table["future"], FUTURE_STEPS, 2),
            meta_action=pc.index_in(table["meta_action"], pa.array(task.meta_actions)).to_numpy(),
            arrived=table["arrived"].to_numpy(),
            groups=groups,
        )


def _grouped(kind: str, names: pa.Array, rows: np.ndarray) -> Groups:
    """Groups the rows by name, the largest group first."""
    coded = names.dictionary_encode()
    codes = coded.indices.to_numpy()
    by_code = np.split(rows[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes)))
    found = zip(coded.dictionary.to_pylist(), by_code, strict=False)
    return {(kind, name): own for name, own in sorted(found, key=lambda pair: (-len(pair[1]), pair[0]))}


@dataclass(frozen=True, slots=True)
class Benchmark:
    """WILD-LongTail, the frozen list of episodes that `wildnav mine` writes."""

    name: str
    version: str
    goal: str
    table: pa.Table

    @classmethod
    def read(cls, location: str) -> "Benchmark":
        tail = Folder.at(location)
        try:
            with tail.open("benchmark.parquet") as opened:
                file = open_parquet(opened)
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
