"""What a policy said about some episodes, and the file that holds it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from wildnav_model.data.episodes import points
from wildnav_model.errors import UsageError
from wildnav_model.run import written_whole
from wildnav_model.task import FUTURE_STEPS, Task

METADATA_KEY = b"wildnav"
SUFFIXES = (".parquet", ".jsonl")
SCHEMA = pa.schema(
    {
        "episode_id": pa.string(),
        "waypoints": pa.list_(pa.list_(pa.float32())),
        "meta_action": pa.string(),
        "arrived": pa.bool_(),
        "rationale": pa.string(),
        "ade": pa.float64(),
        "fde": pa.float64(),
        "maoe": pa.float64(),
    }
)


@dataclass(frozen=True, slots=True)
class Predictions:
    """In the order of the episodes. None stands for what the policy does not predict."""

    waypoints: np.ndarray
    meta_action: np.ndarray | None = None
    """Into Task.meta_actions."""
    arrived: np.ndarray | None = None
    rationales: list[str | None] | None = None


def check_writable(path: Path) -> None:
    """Only an earlier result of `eval` is replaced."""
    try:
        is_ours = not path.exists() or "scores" in json.loads(pq.read_schema(path).metadata[METADATA_KEY])
    except (OSError, TypeError, KeyError, ValueError):
        is_ours = False
    if not is_ours:
        raise UsageError(f"{path} exists, and was not written by `wildnav-model eval`. Give another --out.")
    path.parent.mkdir(parents=True, exist_ok=True)


def write_predictions(
    path: Path, ids: pa.Array, said: Predictions, errors: dict[str, np.ndarray], task: Task, summary: dict[str, Any]
) -> None:
    nothing = pa.nulls(len(ids))
    flat = pa.array(said.waypoints.ravel(), pa.float32())
    columns = {
        "episode_id": ids,
        "waypoints": pa.FixedSizeListArray.from_arrays(pa.FixedSizeListArray.from_arrays(flat, 2), FUTURE_STEPS),
        "meta_action": nothing if said.meta_action is None else pa.array(task.meta_actions).take(said.meta_action),
        "arrived": nothing if said.arrived is None else said.arrived,
        "rationale": nothing if said.rationales is None else said.rationales,
    } | {name: pa.array(values, mask=np.isnan(values)) for name, values in errors.items()}
    table = pa.table(columns).cast(SCHEMA).replace_schema_metadata({METADATA_KEY: json.dumps(summary)})
    with written_whole(path) as part:
        pq.write_table(table, part, compression="zstd")


def read_predictions(path: Path, ids: pa.Array, task: Task) -> Predictions:
    """Another model's. It must answer every episode: leaving out the hard ones would flatter it."""
    table = _table(path, task)
    if pc.count_distinct(table["episode_id"], mode="all").as_py() < len(table):
        raise UsageError(f"{path} has several rows for one episode_id. Keep one.")
    rows = pc.index_in(ids, table["episode_id"].combine_chunks())
    if rows.null_count:
        raise UsageError(
            f"{path} lacks {rows.null_count:,} of the {len(ids):,} episodes, such as {ids.filter(rows.is_null())[0]}. "
            "Predict them all, or give the --split that it was made for."
        )
    table = table.take(rows)
    given = {name for name in table.column_names if table[name].null_count < len(table)}
    for name in given & {"meta_action", "arrived"}:
        if table[name].null_count:
            raise UsageError(f"{path} has {name} for only some episodes. Give it for all, or for none.")
    return Predictions(
        _waypoints(table, path),
        _meta_actions(table["meta_action"], task, path) if "meta_action" in given else None,
        table["arrived"].to_numpy() if "arrived" in given else None,
        table["rationale"].to_pylist() if "rationale" in given else None,
    )


def _table(path: Path, task: Task) -> pa.Table:
    try:
        table = pq.read_table(path) if path.suffix.lower() == ".parquet" else pyarrow.json.read_json(path)
        # One of the paper's goals gives the last waypoint away.
        goal = json.loads((table.schema.metadata or {}).get(METADATA_KEY, "{}")).get("goal")
        if goal not in (None, task.goal):
            raise UsageError(
                f"{path} was predicted from '{goal}' goals, but the dataset has '{task.goal}' goals. Score it on a "
                f"dataset built with --goal {goal}."
            )
        if missing := [name for name in SCHEMA.names[:2] if name not in table.column_names]:
            raise ValueError(f"it has no {missing[0]} column")
        names = [name for name in SCHEMA.names[:5] if name in table.column_names]
        return table.select(names).cast(pa.schema(map(SCHEMA.field, names)))
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UsageError(
            f"{path} cannot be read as predictions ({error}). It needs episode_id, and waypoints as five [x, y]."
        ) from None


def _waypoints(table: pa.Table, path: Path) -> np.ndarray:
    paths = table["waypoints"].combine_chunks()
    for level, length in (paths, FUTURE_STEPS), (paths.flatten(), 2):
        if not pc.all(pc.equal(pc.list_value_length(level), length), skip_nulls=False).as_py():
            raise UsageError(f"In {path}, waypoints must be {FUTURE_STEPS} points [x, y], one second apart, in metres.")
    waypoints = points(table["waypoints"], FUTURE_STEPS, 2)
    if len(broken := np.flatnonzero(~np.isfinite(waypoints).all(axis=(1, 2)))):
        raise UsageError(f"In {path}, the waypoints of {table['episode_id'][broken[0]]} are not finite numbers.")
    return waypoints


def _meta_actions(names: pa.ChunkedArray, task: Task, path: Path) -> np.ndarray:
    indices = pc.index_in(names, pa.array(task.meta_actions))
    if indices.null_count:
        unknown = names.filter(indices.is_null())[0]
        raise UsageError(f"In {path}, '{unknown}' is not a meta-action. The dataset's dataset.json lists them.")
    return indices.to_numpy()
