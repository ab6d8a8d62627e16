"""Pieces of the DuckDB queries that the page shows."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from wildnav_data.io.paths import is_url


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def equals(column: str, name: str | None) -> str:
    return f"{column} IS NULL" if name is None else f"{column} = {literal(name)}"


def contains(column: str, name: str) -> str:
    return f"list_contains({column}, {literal(name)})"


def listed_in(table: str, condition: str | None = None, column: str = "episode_id") -> str:
    return f"episode_id IN (SELECT {column} FROM {table}{f' WHERE {condition}' if condition else ''})"


@dataclass(frozen=True, slots=True)
class Paths:
    """Names the inputs by as little of their paths as a query needs, since a report is often passed on."""

    base: Path

    @classmethod
    def of(cls, locations: Iterable[str]) -> "Paths":
        """From the current folder if it holds them all, or else from the nearest one that does."""
        parents = [Path(location).parent for location in locations if not is_url(location)]
        # On Windows they may be on several drives. Those on others keep their whole paths.
        parents = [parent for parent in parents if parent.anchor == parents[0].anchor]
        here = Path.cwd().resolve()
        holds_all = all(parent.is_relative_to(here) for parent in parents)
        return cls(here if holds_all else Path(os.path.commonpath(parents)))

    def name(self, location: str) -> str:
        if is_url(location):
            return location
        path, home = Path(location), Path.home().resolve()
        if path.is_relative_to(home) and not self.base.is_relative_to(home):
            return ("~" / path.relative_to(home)).as_posix()
        if self.base == self.base.parent or not path.is_relative_to(self.base):
            return path.as_posix()
        name = path.relative_to(self.base).as_posix()
        return f"./{name}" if name.startswith(("~", "-")) else name

    def table(self, location: str, pattern: str = "") -> str:
        name = self.name(location)
        # DuckDB would take a folder named split=val for that column's value.
        options = ", hive_partitioning = false" if "=" in name else ""
        return f"read_parquet({literal(glob.escape(name) + pattern)}{options})"


def last_part(name: str) -> str:
    """For the name of a run or a model, which may be a path."""
    return name.replace("\\", "/").rstrip("/").rpartition("/")[2]
