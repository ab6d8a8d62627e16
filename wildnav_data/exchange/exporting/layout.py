"""What each format does with trajectories."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Protocol

from wildnav_data.exchange.exporting.trajectories import Trajectory


@dataclass(frozen=True, slots=True)
class Totals:
    """Of one split."""

    trajectories: int = 0
    episodes: int = 0
    steps: int = 0
    length_m: float = 0.0

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


class Layout(Protocol):
    """`folder` is being written to. When all is there, its content moves to `home`."""

    def write(self, trajectory: Trajectory, folder: Path, home: Path) -> dict[str, str]:
        """Writes the trajectory's own files, in any thread. Returns text to add to files that all share, by name."""

    def settings(self, totals: dict[str, Totals], home: Path) -> dict[str, dict]:
        """What to put in the other project's configuration, as YAML files by name."""
