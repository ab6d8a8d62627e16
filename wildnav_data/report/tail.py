"""What the page shows of a mined long tail."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wildnav_data.longtail.columns import argmax_by_group
from wildnav_data.longtail.coverage import TO_FILM, evidence
from wildnav_data.longtail.tail import NO_CLUSTER, TABLES, Tail, table_path
from wildnav_data.report.facets import Facet, Value, any_of, binned, label_of, one_of, rows_by_name, scene_label
from wildnav_data.report.sql import Paths, contains, equals, last_part, listed_in, literal
from wildnav_data.report.statistics import Statistics, numbers_in
from wildnav_format.errors import UsageError
from wildnav_format.schema import Row

AGAIN = "Mine this dataset, or give the one that was mined."
LISTED_PATTERNS, WORST_EVENTS, RAREST_SCENES = 25, 8, 8
MAP_GRID = 600
"""Points that share a square of the cluster map at this resolution are drawn once."""
SHOWN = ["rarity", "is_rare", "is_hard", "cluster", "ade", "pattern", "suspect", "causes", "cause_source", "reflection"]
SHOWN_OF_SCENES = ["scene_rarity", "is_scene_rare", "rare_for"]
WORST_IN_CLUSTER = (
    f"cluster != {NO_CLUSTER} QUALIFY row_number() OVER (PARTITION BY cluster, event ORDER BY ade DESC, episode_id) = 1"
)
SETS = {
    "mined": ("All that were mined", {}),
    "hard": ("Hard", {"is_hard": True}),
    "rare": ("Rare", {"is_rare": True}),
    "rare_hard": ("Rare and hard", {"is_rare": True, "is_hard": True}),
    "common_hard": ("Common but hard", {"is_rare": False, "is_hard": True}),
    "rare_easy": ("Rare, not hard", {"is_rare": True, "is_hard": False}),
    "common_easy": ("Neither rare nor hard", {"is_rare": False, "is_hard": False}),
}
"""In these, `is_scene_rare` stands for `is_rare` if the tail has it."""


def _shown(tail: Tail) -> list[str]:
    return SHOWN if tail.summary.scene_rare is None else SHOWN + SHOWN_OF_SCENES


@dataclass(frozen=True, slots=True)
class MinedTail:
    stats: Statistics
    tail: Tail
    paths: Paths
    episodes: pa.Table
    rows: np.ndarray
    """Each of those episodes' row in the statistics. Removed ones are in neither."""
    events: np.ndarray
    """The row of each event's worst episode, worst first."""
    rarest: np.ndarray
    """The row of the rarest episode of each kind of rare scene, rarest first."""

    @classmethod
    def read(cls, stats: Statistics, tail: Tail, location: str, paths: Paths) -> "MinedTail":
        for name in [*TABLES, *(["benchmark"] if tail.summary.benchmark else [])]:
            try:
                tail.table(name, [])
            except (pa.ArrowException, OSError) as error:
                raise UsageError(f"{table_path(name)} in {location} cannot be read ({error}). Mine again.") from None
        episodes = tail.table("episodes", ["episode_id", *_shown(tail), "event", "map_x", "map_y"])
        rows = stats.rows_of_own(episodes["episode_id"], location, AGAIN)
        episodes, rows = episodes.filter(pa.array(rows >= 0)), rows[rows >= 0]
        # Another build of the same videos has the same ids. A pattern begins with its episode's meta-action.
        actions = pc.replace_substring_regex(episodes["pattern"], ",.*", "")
        if not actions.equals(stats.table["meta_action"].take(rows).cast(pa.string())):
            raise UsageError(f"{location} is from another build of these videos, with other meta-actions. {AGAIN}")
        events = stats.rows_of(tail.table("events", ["example_id"])["example_id"])
        rarest = stats.rows_of(pa.chunked_array([[row["example_id"] for row in tail.rare_scenes()]], pa.string()))
        return cls(stats, tail, paths, episodes, rows, events[events >= 0], rarest[rarest >= 0][:RAREST_SCENES])

    @property
    def rarity(self) -> str:
        """The column that the page goes by. Older tails have only the paper's."""
        return "scene_rarity" if "scene_rarity" in self.episodes.column_names else "rarity"

    @property
    def orders(self) -> dict[str, tuple[str, np.ndarray]]:
        labels = {"rarity": "Rarest by the paper's score"} | {self.rarity: "Rarest"}
        return {"mined_error": ("Worst when mined", -self.measure("ade"))} | {
            column: (label, -self.measure(column)) for column, label in reversed(labels.items())
        }

    @property
    def cluster_events(self) -> np.ndarray:
        """The same for each cluster that an event touches, which is what the clusters and their causes count."""
        cluster, event, ade = (self.episodes[column].to_numpy() for column in ("cluster", "event", "ade"))
        members = np.flatnonzero(cluster != NO_CLUSTER)
        pairs = cluster[members].astype(int) * 2**32 + event[members].astype(int)
        return self.rows[members[argmax_by_group(pairs, ade[members])]]

    def measure(self, column: str) -> np.ndarray:
        return self.stats.scatter(self.rows, self.episodes[column].to_numpy(), np.nan)

    def facets(self) -> list[Facet]:
        of_scenes = []
        if self.rarity == "scene_rarity":
            of_scenes.append(self._listed("rare_for", "Rare for", "rare_for"))
            of_scenes.append(
                binned(self.rarity, "Scene rarity", "", self.measure(self.rarity), self._where, self.rarity)
            )
        patterns = [row["pattern"] for row in self._first("patterns")]
        suspect_reasons = sorted(self.episodes["suspect"].drop_null().unique().to_pylist())
        return [
            self._sets(),
            self._clusters(),
            self._listed("cause", "Cause", "causes"),
            self._named("pattern", "Pattern", patterns),
            self._collect(),
            self._named("suspect", "Doubt about the label", suspect_reasons),
            *of_scenes,
            binned("rarity", "The paper's rarity", "", self.measure("rarity"), self._where, "rarity"),
            binned("mined_error", "Error (ADE) when mined", "m", self.measure("ade"), self._where, "ade"),
            *([self._benchmark()] if self.tail.summary.benchmark else []),
        ]

    def strata(self, facets: dict[str, Facet]) -> Iterator[np.ndarray]:
        """What can be clicked besides the facets' own values: the worst events, the cells and the bubbles."""
        yield from self.events[:WORST_EVENTS, None]
        yield from self.rarest[:, None]
        for rows in facets[self.rarity].groups():
            yield from facets["mined_error"].crossed(rows)
        yield from facets["cause"].crossed(self.events)
        for rows in facets["cluster"].crossed(self.cluster_events):
            yield from facets["cause"].crossed(rows)
        for rows in [*facets["cluster"].groups(), *facets["collect"].groups()]:
            yield from facets["set"].crossed(rows)

    def described(self, facets: dict[str, Facet]) -> Row:
        summary = msgspec.to_builtins(self.tail.summary)
        conditions = self.tail.table("coverage").to_pylist()
        clusters = self.tail.table("clusters").to_pylist()
        return {name: summary[name] for name in ("splits", "causes", "notes", "sets", "hard_ade_from")} | {
            "rarity": self.rarity,
            "rare_from": summary["scene_rare_from" if self.rarity == "scene_rarity" else "rare_from"],
            "policy": last_part(summary["policy"]),
            "teacher": summary["teacher"] and last_part(summary["teacher"]),
            "removed": summary["episodes"] - len(self.rows),
            "cells": self._cells(facets[self.rarity], facets["mined_error"]),
            "map": self._map(),
            "clusters": [
                row | {"name": scene_label(row["name"]), "rare": row.get("scene_rare", row["rare"])} for row in clusters
            ],
            "enrichment": self.tail.table("enrichment").to_pylist(),
            "patterns": self._first("patterns"),
            "collect": self._first("collect"),
            "lacks": [
                {"condition": label_of(row["condition"]), "evidence": evidence(row), "ade": row["ade"]}
                for row in conditions
                if row["status"] in TO_FILM
            ],
            "unknown": [row["condition"] for row in conditions if row["status"] == "unknown"],
            "rarest": self.stats.table["episode_id"].take(self.rarest).to_pylist(),
            "worst": self.stats.table["episode_id"].take(self.events[:WORST_EVENTS]).to_pylist(),
        }

    def sampled(self, sample: np.ndarray) -> dict[int, Row]:
        chosen = np.flatnonzero(np.isin(self.rows, sample))
        shown = self.episodes.select(_shown(self.tail)).take(chosen).to_pylist()
        found = [row | {"pattern_label": scene_label(row["pattern"])} for row in shown]
        return dict(zip(self.rows[chosen].tolist(), found, strict=True))

    def _first(self, name: str) -> list[Row]:
        return self.tail.table(name).slice(0, LISTED_PATTERNS).to_pylist()

    def _where(self, condition: str | None, table: str = "episodes", column: str = "episode_id") -> str:
        return listed_in(self.paths.table(self.tail.store.root, f"/{table_path(table)}"), condition, column)

    def _sets(self) -> Facet:
        members, sets = [], SETS
        if self.rarity == "scene_rarity":
            sets = {
                name: (label, {key.replace("is_rare", "is_scene_rare"): value for key, value in flags.items()})
                for name, (label, flags) in SETS.items()
            }
            sets["paper_rare"] = ("Rare by the paper's score", {"is_rare": True})
        for name, (label, flags) in sets.items():
            holds = np.ones(len(self.rows), bool)
            for column, wanted in flags.items():
                holds &= self.episodes[column].to_numpy() == wanted
            condition = " AND ".join(column if wanted else f"NOT {column}" for column, wanted in flags.items())
            members.append((Value(name, label, self._where(condition)), self.rows[holds]))
        doubted = pc.and_(self.episodes["is_hard"], self.episodes["suspect"].is_valid()).to_numpy()
        members += [
            (
                Value("doubted", "Hard, with a doubted label", self._where("is_hard AND suspect IS NOT NULL")),
                self.rows[doubted],
            ),
            (Value("events", "The worst of each event", self._where(None, "events", "example_id")), self.events),
            (
                Value("cluster_events", "The worst of each event in its cluster", self._where(WORST_IN_CLUSTER)),
                self.cluster_events,
            ),
        ]
        return any_of("set", "Long tail", members, len(self.stats))

    def _clusters(self) -> Facet:
        values = [
            Value(
                str(row["cluster"]),
                f"C{row['cluster']}: {scene_label(row['name'])}",
                self._where(f"cluster = {row['cluster']}"),
            )
            for row in self.tail.table("clusters", ["cluster", "name"]).sort_by("cluster").to_pylist()
        ]
        numbers = self.episodes["cluster"].to_numpy()
        if values:
            numbers = np.where(self.episodes["is_hard"].to_numpy() & (numbers == NO_CLUSTER), len(values), numbers)
            values.append(
                Value(str(NO_CLUSTER), "Hard, in no cluster", self._where(f"is_hard AND cluster = {NO_CLUSTER}"))
            )
        return one_of("cluster", "Cluster", values, self.stats.scatter(self.rows, numbers, -1))

    def _listed(self, key: str, title: str, column: str) -> Facet:
        members = [
            (Value(name, label_of(name), self._where(contains(column, name))), self.rows[found])
            for name, found in rows_by_name(self.episodes[column]).items()
        ]
        return any_of(key, title, members, len(self.stats))

    def _named(self, column: str, title: str, names: list[str]) -> Facet:
        values = [Value(name, scene_label(name), self._where(equals(column, name))) for name in names]
        return one_of(
            column, title, values, self.stats.scatter(self.rows, numbers_in(names, self.episodes[column]), -1)
        )

    def _collect(self) -> Facet:
        members = []
        for row in self._first("collect"):
            condition = self._where(f"pattern IN ({', '.join(map(literal, row['patterns']))})")
            found = numbers_in(row["patterns"], self.episodes["pattern"]) >= 0
            members.append((Value(str(row["rank"]), scene_label(row["pattern"]), condition), self.rows[found]))
        return any_of("collect", "To film", members, len(self.stats))

    def _benchmark(self) -> Facet:
        benchmark = self.tail.table("benchmark", ["episode_id", "is_hard"])
        rows, is_hard = self.stats.rows_of(benchmark["episode_id"]), benchmark["is_hard"].to_numpy()
        members = [
            (Value("Test-all", "Test-all", self._where(None, "benchmark")), rows[rows >= 0]),
            (Value("Test-hard", "Test-hard", self._where("is_hard", "benchmark")), rows[(rows >= 0) & is_hard]),
        ]
        return any_of("benchmark", "Benchmark", members, len(self.stats))

    def _cells(self, rarity: Facet, error: Facet) -> list[Row]:
        is_hard = self.measure("is_hard")
        return [
            {"x": x, "y": y, "count": len(rows), "hard": int(is_hard[rows].sum())}
            for x, column in enumerate(rarity.groups())
            for y, rows in enumerate(error.crossed(column))
            if len(rows)
        ]

    def _map(self) -> list[Row]:
        """By cluster, its points and its middle, with both axes from 0 to 1."""
        placed = self.episodes.select(["cluster", "map_x", "map_y"]).drop_null()
        if not len(placed):
            return []
        clusters, points = placed["cluster"].to_numpy(), np.column_stack([placed["map_x"], placed["map_y"]])
        points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
        return [
            {
                "cluster": int(cluster),
                "points": (np.unique((own * MAP_GRID).round(), axis=0) / MAP_GRID).round(3).tolist(),
                "middle": np.median(own, axis=0).tolist(),
            }
            for cluster in np.unique(clusters)
            for own in [points[clusters == cluster]]
        ]
