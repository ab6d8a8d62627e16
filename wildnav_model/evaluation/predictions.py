"""What a policy said about some episodes, and the file that holds it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_format.errors import UsageError
from wildnav_format.vocabulary import FUTURE_STEPS
from wildnav_model.run import written_whole
from wildnav_model.task import Task

METADATA_KEY = b"wildnav"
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
        # pyarrow would take a relative path with a colon for a URL.
        pq.write_table(table, part.absolute(), compression="zstd")
