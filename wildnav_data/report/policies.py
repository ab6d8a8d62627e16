"""What the page shows of the predictions files."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from wildnav_data.io.store import Store
from wildnav_data.longtail.predictions import SAME_PLACE_M, Predictions, read_predictions
from wildnav_data.report.facets import Facet, Value, any_of, binned
from wildnav_data.report.sql import Paths, last_part, listed_in
from wildnav_data.report.statistics import Statistics
from wildnav_format.errors import UsageError
from wildnav_format.scene_tags import TAGS
from wildnav_format.schema import Row

WORST = 12
AGAIN = "Run `wildnav-model eval` on this dataset."


class _Tables(msgspec.Struct):
    """A file that eval did not write has none, but its paths can still be drawn."""

    splits: list[str] = []
    benchmark: str | None = None
    scores: list[dict[str, Any]] = []


@dataclass(frozen=True, slots=True)
class Policy:
    stats: Statistics
    number: int
    name: str
    predictions: Predictions
    tables: _Tables
    rows: np.ndarray
    """Each prediction's row in the statistics, or -1 if its video was removed."""
    sql_table: str

    @property
    def key(self) -> str:
        return str(self.number + 1)

    @property
    def error_key(self) -> str:
        return f"error_{self.key}"

    @property
    def own_rows(self) -> np.ndarray:
        return self.rows[self.rows >= 0]

    @property
    def ade(self) -> np.ndarray:
        return self.stats.scatter(self.rows, self.predictions.table["ade"].to_numpy(), np.nan)

    def error_facet(self) -> Facet:
        title = f"Error (ADE) of {self.name}"
        return binned(self.error_key, title, "m", self.ade, lambda limits: listed_in(self.sql_table, limits), "ade")

    def strata(self, facets: dict[str, Facet]) -> Iterator[np.ndarray]:
        """Its very worst episodes, and the rows of its tables."""
        yield from np.argsort(-self.ade)[: min(WORST, len(self.own_rows)), None]
        for key in facets.keys() & {"city", "action", "scenario", "benchmark", *TAGS}:
            yield from facets[key].crossed(self.own_rows)

    def described(self) -> Row:
        return {
            "key": self.key,
            "name": self.name,
            "file": last_part(self.predictions.location),
            "goal": self.predictions.goal,
            "error_facet": self.error_key,
            "episodes_digest": hashlib.sha256(self.rows.tobytes()).hexdigest()[:16],
            "removed": int((self.rows < 0).sum()),
            "splits": self.tables.splits,
            "benchmark": self.tables.benchmark,
            "scores": [score | {"policy": last_part(score["policy"])} for score in self.tables.scores],
        }

    def sampled(self, sample: np.ndarray) -> dict[int, Row]:
        chosen = np.flatnonzero(np.isin(self.rows, sample))
        table, paths = self.predictions.table.take(chosen), self.predictions.waypoints[chosen].tolist()
        rationales = self.predictions.rationales(table["episode_id"].combine_chunks())
        return {
            row: found | {"policy": self.number, "waypoints": path, "rationale": rationales.get(found["episode_id"])}
            for row, found, path in zip(self.rows[chosen].tolist(), table.to_pylist(), paths, strict=True)
        }


def resolved(location: str) -> str:
    folder, name = os.path.split(location)
    return f"{Store.at(folder or '.').root.rstrip('/')}/{name}"


def read_policies(stats: Statistics, locations: Sequence[str], paths: Paths) -> list[Policy]:
    files = [read_predictions(location) for location in locations]
    names = [last_part(file.policy) for file in files]
    policies = []
    for number, (file, name) in enumerate(zip(files, names, strict=True)):
        rows = stats.rows_of_own(file.table["episode_id"], file.location, AGAIN)
        shown = name if names.count(name) == 1 else f"{name} ({number + 1})"
        policies.append(Policy(stats, number, shown, file, _tables(file), rows, paths.table(resolved(file.location))))
        _check_labels(policies[-1])
    return policies


def policy_facet(stats: Statistics, policies: list[Policy]) -> Facet:
    members = [(Value(one.key, one.name, listed_in(one.sql_table)), one.own_rows) for one in policies]
    return any_of("policy", "Predicted by", members, len(stats))


def _tables(predictions: Predictions) -> _Tables:
    try:
        return msgspec.json.decode(predictions.metadata, type=_Tables)
    except msgspec.DecodeError as error:
        raise UsageError(
            f"{predictions.location} has evaluation tables that cannot be read ({error}). {AGAIN}"
        ) from None


def _check_labels(policy: Policy) -> None:
    """Another build of the same videos has the same ids. Its errors would stand beside paths that they do not fit."""
    stats, table, own = policy.stats, policy.predictions.table, policy.rows >= 0
    videos = [stats.videos[number] for number in np.unique(stats.video_numbers[policy.own_rows])]
    goals = {json.loads(video.settings)["episodes"]["goal"] for video in videos}
    true_end = np.column_stack([stats["end_x_m"], stats["end_y_m"]])[policy.own_rows]
    misses_m = np.hypot(*(policy.predictions.waypoints[own, -1] - true_end).T)
    fits = np.isclose(misses_m, table["fde"].to_numpy()[own], atol=SAME_PLACE_M) | ~np.isfinite(misses_m)
    if policy.tables.scores and not (fits.all() and goals <= {policy.predictions.goal}):
        raise UsageError(
            f"{policy.predictions.location} is from another build of these videos: it was scored against other "
            f"paths or goals. {AGAIN}"
        )
