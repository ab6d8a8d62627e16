"""Reads a TUM trajectory: `t tx ty tz qx qy qz qw`, camera to world, with x right, y down and z forward."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wildnav_data.errors import SourceError

COLUMNS = "t tx ty tz qx qy qz qw"
LARGEST_MB = 200
LONGEST_PERIOD_S = 1.05


@dataclass(frozen=True, slots=True)
class GivenPoses:
    t: np.ndarray
    """In the video's seconds, rising."""
    centres: np.ndarray
    quaternions: np.ndarray

    @property
    def period_s(self) -> float:
        return float(np.median(np.diff(self.t)))


def read_tum(path: Path, rate_hz: float | None, offset_s: float, duration_s: float) -> GivenPoses:
    """`rate_hz` is for a file whose time is a counter. Rows that hold no pose are left out."""
    try:
        if path.stat().st_size > LARGEST_MB * 1e6:
            raise ValueError(f"is larger than the limit of {LARGEST_MB} MB; keep fewer poses a second")
        rows = _poses(_rows(path.read_text(encoding="utf-8-sig")))
        poses = GivenPoses(_seconds(rows[:, 0], rate_hz) + offset_s, rows[:, 1:4], rows[:, 4:])
        _check_times(poses, offset_s, duration_s)
    except UnicodeDecodeError:
        raise SourceError(f"its pose file {path.name} is not UTF-8 text; save it as that") from None
    except ValueError as error:
        raise SourceError(f"its pose file {path.name} {error}") from None
    return poses


def _rows(text: str) -> np.ndarray:
    bare = (line.partition("#")[0].replace('"', "").strip() for line in text.splitlines())
    lines = [(number, line) for number, line in enumerate(bare, 1) if line.strip(",; \t")]
    rows: list[list[float]] = []
    for place, (number, line) in enumerate(lines):
        cells = _cells(line)
        try:
            values = [float(cell) if cell else math.nan for cell in cells]
        except ValueError:
            is_title = sum(bool(re.match(r"\W?\d", cell)) for cell in cells) < 4
            if not rows and is_title and not ("qw" in cells[:7] and len(cells) == 8):
                continue
            values = []
        if len(values) == 8:
            rows.append(values)
        elif not rows or place < len(lines) - 1:  # a writer that is killed leaves its last line unfinished
            found = f"{len(cells)} columns" if values else f"'{line[:60]}'"
            raise ValueError(f"has {found} on line {number}; a TUM file has the 8 numbers {COLUMNS}")
    return np.array(rows).reshape(-1, 8)


def _cells(line: str) -> list[str]:
    """A comma is a decimal mark where something else parts the columns."""
    if line.count(",") >= 7 and not re.search(r";|[^,\s]\s+[^,\s]", line):
        cells = line.split(",")
    else:
        cells = line.replace(",", ".").split(";" if ";" in line else None)
    cells = [cell.strip() for cell in cells]
    return cells if any(cells[8:]) else cells[:8]  # a spreadsheet's spare columns


def _poses(rows: np.ndarray) -> np.ndarray:
    """The rows that hold one, in order of time. Trackers write NaN or zeros while they are lost."""
    rows = rows[(np.abs(rows) < 1e30).all(axis=1)]
    rows = np.unique(rows[np.abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) < 0.02], axis=0)
    if len(rows) < 2:
        raise ValueError(f"holds no trajectory; a TUM file has lines of {COLUMNS}, ending in a unit quaternion")
    if len(twice := rows[1:, 0][np.diff(rows[:, 0]) == 0]):
        raise ValueError(f"has two poses for t = {twice[0]:.15g}; give one trajectory, with times in full precision")
    return rows


def _seconds(stamps: np.ndarray, rate_hz: float | None) -> np.ndarray:
    is_counter = (stamps == stamps.round()).all()
    if is_counter and rate_hz is None:
        raise ValueError(
            "has whole numbers for time; give how many make a second as poses_rate_hz "
            "(for DPVO, the video's frame rate over its stride)"
        )
    if rate_hz is not None and not is_counter:
        raise ValueError("has fractions for time, which are taken as seconds; leave poses_rate_hz empty")
    return stamps / (rate_hz or 1)


def _check_times(poses: GivenPoses, offset_s: float, duration_s: float) -> None:
    if poses.period_s > LONGEST_PERIOD_S:
        raise ValueError(
            f"has a pose only every {poses.period_s:.3g} s; at least one a second is needed. "
            "Check the unit of its times, and poses_rate_hz"
        )
    if np.count_nonzero((poses.t >= 0) & (poses.t <= duration_s)) < 2:
        raise ValueError(
            f"runs from {poses.t[0]:.1f} to {poses.t[-1]:.1f} s, and the video from 0 to {duration_s:.1f} s; "
            f"if they start together, set poses_offset_s to {offset_s - poses.t[0]:.3f}"
        )
