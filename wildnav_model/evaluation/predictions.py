"""The predictions file: writing ours, and strictly reading another model's."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from wildnav_format.errors import UsageError
from wildnav_format.schema import METADATA_KEY
from wildnav_format.vocabulary import FUTURE_STEPS
from wildnav_model.data.dataset import points
from wildnav_model.evaluation.metrics import largest_angle_deg
from wildnav_model.run import atomic_write
from wildnav_model.task import Task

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


SUFFIXES = (".parquet", ".jsonl")
LINES_PER_BATCH = 256
OTHER_AXES = {
    "(right, forward)": ("(b, -a)", [[0, -1], [1, 0]]),
    "(left, forward)": ("(b, a)", [[0, 1], [1, 0]]),
    "(forward, right)": ("(a, -b)", [[1, 0], [0, -1]]),
    "(right, backward)": ("(-b, -a)", [[0, -1], [-1, 0]]),
    "(backward, right)": ("(-a, -b)", [[-1, 0], [0, -1]]),
}
"""Axes that other projects use, and how each (a, b) becomes ours: in words, and as a matrix for row vectors."""
MIN_GAIN_DEG = 5


@dataclass(frozen=True, slots=True)
class Predictions:
    """A policy's outputs, in the order of the episodes. None stands for what the policy does not predict."""

    waypoints: np.ndarray
    meta_action: np.ndarray | None = None
    """Into Task.meta_actions."""
    arrived: np.ndarray | None = None
    rationales: list[str | None] | None = None


def check_writable(path: Path) -> None:
    """Refuses to overwrite anything but an earlier result of `eval`."""
    try:
        is_ours = not path.exists() or "scores" in json.loads(pq.read_schema(path).metadata[METADATA_KEY])
    except (OSError, TypeError, KeyError, ValueError):
        is_ours = False
    if not is_ours:
        raise UsageError(f"{path} exists, and was not written by `wildnav-model eval`. Give another --out.")
    path.parent.mkdir(parents=True, exist_ok=True)


def write_predictions(
    path: Path,
    ids: pa.Array,
    predictions: Predictions,
    errors: dict[str, np.ndarray],
    task: Task,
    summary: dict[str, Any],
) -> None:
    nothing = pa.nulls(len(ids))
    flat = pa.array(predictions.waypoints.ravel(), pa.float32())
    columns = {
        "episode_id": ids,
        "waypoints": pa.FixedSizeListArray.from_arrays(pa.FixedSizeListArray.from_arrays(flat, 2), FUTURE_STEPS),
        "meta_action": nothing
        if predictions.meta_action is None
        else pa.array(task.meta_actions).take(predictions.meta_action),
        "arrived": nothing if predictions.arrived is None else predictions.arrived,
        "rationale": nothing if predictions.rationales is None else predictions.rationales,
    } | {name: pa.array(values, mask=np.isnan(values)) for name, values in errors.items()}
    table = pa.table(columns).cast(SCHEMA).replace_schema_metadata({METADATA_KEY: json.dumps(summary)})
    with atomic_write(path) as part:
        # pyarrow would take a relative path with a colon for a URL.
        pq.write_table(table, part.absolute(), compression="zstd")


class _Line(BaseModel):
    episode_id: str
    waypoints: list[list[float | None]] | None
    meta_action: str | None = None
    arrived: bool | None = None
    rationale: str | None = None


_INPUT_SCHEMA = pa.schema(map(SCHEMA.field, _Line.model_fields))


def read_predictions(path: Path, ids: pa.Array, task: Task) -> Predictions:
    """Reads another model's predictions. Every episode is required: leaving out hard ones would flatter it."""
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


def axes_hint(waypoints: np.ndarray, true: np.ndarray) -> str | None:
    """Suggests other axes if they would halve MAOE. It compares angles, since the unit may differ as well."""
    if np.isnan(angles_deg := largest_angle_deg(waypoints, true)).all():
        return None
    converted_deg = {axes: np.nanmean(largest_angle_deg(waypoints @ to, true)) for axes, (_, to) in OTHER_AXES.items()}
    given_deg, axes = np.nanmean(angles_deg), min(converted_deg, key=converted_deg.__getitem__)
    if converted_deg[axes] > min(given_deg / 2, given_deg - MIN_GAIN_DEG):
        return None
    return (
        f"These waypoints look like {axes}: read so, their MAOE is {converted_deg[axes]:.1f} degrees, not "
        f"{given_deg:.1f}. Give (forward, left) in metres, by writing each (a, b) as {OTHER_AXES[axes][0]}."
    )


def _table(path: Path, task: Task) -> pa.Table:
    try:
        table = pq.read_table(path) if path.suffix.lower() == ".parquet" else _json_lines(path)
        # One of the paper's goals gives the last waypoint away.
        goal = json.loads((table.schema.metadata or {}).get(METADATA_KEY, "{}")).get("goal")
        if goal not in (None, task.goal):
            raise UsageError(
                f"{path} was predicted from '{goal}' goals, but the dataset has '{task.goal}' goals. Score it on a "
                f"dataset built with --goal {goal}."
            )
        if missing := [name for name in ("episode_id", "waypoints") if name not in table.column_names]:
            raise ValueError(f"it has no {missing[0]} column")
        names = [name for name in _INPUT_SCHEMA.names if name in table.column_names]
        return table.select(names).cast(pa.schema(map(SCHEMA.field, names)))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as that.") from None
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UsageError(
            f"{path} cannot be read as predictions ({error}). Each row, or JSON object on a line of its own, needs "
            "episode_id, and waypoints as five [x, y]."
        ) from None


def _json_lines(path: Path) -> pa.Table:
    """Parses JSON Lines. pyarrow's reader names no line and refuses the NaN that Python writes."""
    rows = _rows(path)
    batches = iter(lambda: list(islice(rows, LINES_PER_BATCH)), [])
    return pa.Table.from_batches((pa.RecordBatch.from_pylist(some, _INPUT_SCHEMA) for some in batches), _INPUT_SCHEMA)


def _rows(path: Path) -> Iterator[dict[str, object]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield vars(_Line.model_validate_json(line.strip()))
            except ValidationError as error:
                first = error.errors()[0]
                message = first["msg"].replace("at line 1 column", "at column")
                raise ValueError(": ".join([f"line {number}", *map(str, first["loc"][:1]), message])) from None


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
