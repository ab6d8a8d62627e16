"""Reads the file that `wildnav-model eval` writes. It holds the errors too, since the factory computes no metrics."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wildnav_data.io.store import Store
from wildnav_data.longtail.columns import points
from wildnav_format.errors import UsageError
from wildnav_format.schema import METADATA_KEY
from wildnav_format.vocabulary import FUTURE_STEPS

SAME_PLACE_M = 0.01
"""An FDE that fits the dataset's path to within this was measured against it."""
_COLUMNS = pa.schema(
    {
        "episode_id": pa.string(),
        "waypoints": pa.list_(pa.list_(pa.float32())),
        "ade": pa.float64(),
        "fde": pa.float64(),
        "meta_action": pa.string(),
    }
)
_OPTIONAL = {"meta_action"}
_REMEDY = "`wildnav-model eval POLICY DATASET --out FILE` writes one."


class _Metadata(msgspec.Struct):
    policy: str | None = None
    goal: str | None = None


@dataclass(frozen=True, slots=True)
class Predictions:
    location: str
    policy: str
    goal: str | None
    metadata: bytes
    """As JSON, with the tables of scores."""
    table: pa.Table
    """In order of episode_id, each once."""

    @property
    def waypoints(self) -> np.ndarray:
        """(rows, 5, 2), with NaN for whatever is not finite. Arithmetic on that raises no warnings."""
        points_m = points(self.table["waypoints"])
        return np.where(np.isfinite(points_m), points_m, np.nan)

    def rationales(self, ids: pa.Array) -> dict[str, str]:
        """The rationales of some episodes. They are read on demand, since they can be most of the file."""
        found: dict[str, str] = {}
        with _opened(self.location) as file:
            if "rationale" in file.schema_arrow.names:
                for batch in file.iter_batches(columns=["episode_id", "rationale"], use_threads=False):
                    rows = batch.filter(pc.is_in(batch["episode_id"].cast(pa.string()), ids)).to_pylist()
                    found |= {row["episode_id"]: text for row in rows if (text := str(row["rationale"] or "").strip())}
        return found


def read_predictions(location: str) -> Predictions:
    with _opened(location) as file:
        names = [name for name in _COLUMNS.names if name in file.schema_arrow.names]
        if missing := [name for name in _COLUMNS.names if name not in {*names, *_OPTIONAL}]:
            raise UsageError(
                f"{location} is not a file of scored predictions: it lacks {', '.join(missing)}. {_REMEDY}"
            )
        metadata = (file.metadata.metadata or {}).get(METADATA_KEY, b"{}")
        fields = msgspec.json.decode(metadata, type=_Metadata)
        table = file.read(names, use_threads=False)
        columns = {name: table[name] if name in names else pa.nulls(len(table)) for name in _COLUMNS.names}
        table = pa.table(columns).cast(_COLUMNS).sort_by("episode_id")
    if problem := _problem(table):
        raise UsageError(f"{location} {problem}")
    return Predictions(location, fields.policy or PurePath(location).stem, fields.goal, metadata, table)


def _problem(table: pa.Table) -> str | None:
    ids, paths = table["episode_id"], table["waypoints"]
    if not len(ids) or ids.null_count:
        return f"has {'rows without an episode_id' if len(ids) else 'no rows'}. Run `wildnav-model eval` again."
    if len(repeated := ids[1:].filter(pc.equal(ids[1:], ids[:-1]))):
        return f"has the episode {repeated[0].as_py()!r} more than once. Give one policy's predictions, each once."
    for lists, length in (paths, FUTURE_STEPS), (pc.list_flatten(paths), 2):
        if not pc.all(pc.equal(pc.list_value_length(lists), length).fill_null(False)).as_py():
            return f"has waypoints that are not {FUTURE_STEPS} points of x and y. Run `wildnav-model eval` again."
    if any(pc.any(pc.less(table[name], 0)).as_py() for name in ("ade", "fde")):
        return "has a negative ade or fde, which are distances. Run `wildnav-model eval` again."
    return None


@contextlib.contextmanager
def _opened(location: str) -> Iterator[pq.ParquetFile]:
    folder, name = os.path.split(location)
    store = Store.at(folder or ".")
    if not store.is_file(name):
        raise UsageError(f"{location} is not a file of predictions. {_REMEDY}")
    with store.open(name) as file:
        try:
            yield pq.ParquetFile(file, pre_buffer=False)
        except (pa.ArrowException, OSError, msgspec.DecodeError) as error:
            raise UsageError(f"{location} cannot be read as predictions ({error}). {_REMEDY}") from None
