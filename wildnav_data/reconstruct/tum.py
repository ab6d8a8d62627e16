"""Reads a TUM trajectory: `t tx ty tz qx qy qz qw`, camera to world, with x right, y down and z forward."""

import math
import re
from array import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wildnav_format.errors import SourceError

COLUMNS = "t tx ty tz qx qy qz qw"
NAMES = COLUMNS.split()
OTHER_NAMES = {"time": "t", "timestamp": "t", "stamp": "t", "x": "tx", "y": "ty", "z": "tz"}
MAX_MB = 200
MAX_PERIOD_S = 1.05


@dataclass(frozen=True, slots=True)
class ExternalPoses:
    t: np.ndarray
    """In the video's seconds, rising."""
    centres: np.ndarray
    quaternions: np.ndarray

    @property
    def period_s(self) -> float:
        return float(np.median(np.diff(self.t)))


def read_tum(path: Path, rate_hz: float | None, offset_s: float, duration_s: float) -> ExternalPoses:
    """`rate_hz` is for a file whose time is a counter. Rows that hold no pose are left out."""
    try:
        if path.stat().st_size > MAX_MB * 1e6:
            raise ValueError(f"is larger than the limit of {MAX_MB} MB; keep fewer poses a second")
        rows = _poses(_rows(path.read_text(encoding="utf-8-sig")))
        poses = ExternalPoses(_seconds(rows[:, 0], rate_hz) + offset_s, rows[:, 1:4], rows[:, 4:])
        _check_times(poses, offset_s, duration_s)
    except UnicodeDecodeError:
        raise SourceError(f"its pose file {path.name} is not UTF-8 text; save it as that") from None
    except ValueError as error:
        raise SourceError(f"its pose file {path.name} {error}") from None
    return poses


def _rows(text: str) -> np.ndarray:
    numbers, header = array("d"), list[str]()
    fault = None
    for number, whole_line in enumerate(text.splitlines(), 1):
        if not numbers and (names := _header(whole_line, number)):
            header = names
            continue
        if not (line := whole_line.partition("#")[0].strip()).strip(',;" \t'):
            continue
        if fault:  # not at once, because a writer that is killed leaves its last line unfinished
            raise fault
        cells = _cells(line)
        try:
            values = [float(cell) if cell else math.nan for cell in _in_order(cells, header)]
        except ValueError:
            if not numbers and sum(bool(re.match(r"\W?\d", cell)) for cell in cells) < 4:  # a title
                continue
            values = []
        if len(values) == len(NAMES):
            numbers.extend(values)
        else:
            found = f"{len(cells)} columns" if values else f"'{line[:60]}'"
            fault = ValueError(f"has {found} on line {number}; a TUM file has the 8 numbers {COLUMNS}")
    if fault and not numbers:
        raise fault
    return np.frombuffer(numbers).reshape(-1, len(NAMES))


def _header(line: str, number: int) -> list[str] | None:
    """The line's cells, if they name every column. A comment counts too."""
    bare = re.sub(r"\(.*?\)|\[.*?\]|[#_.]", "", line.lower())
    names = [OTHER_NAMES.get(name, name) for name in _cells(bare.strip())]
    if set(NAMES) <= set(names):
        return names
    if re.search(r"\b(q\w*)w\W+\1x\W+\1y\W+\1z\b", bare):
        raise ValueError(f"has qw first on line {number}; put it last, or name the columns {COLUMNS} in their order")
    return None


def _cells(line: str) -> list[str]:
    """A comma is a decimal mark within quotes, or where something else parts the columns."""
    if '"' in line:
        line = re.sub(r'"(-?\d+),(\d[^",]*)"', r"\1.\2", line).replace('"', "")
    if line.count(",") >= 7 and not re.search(r";|[^,\s]\s+[^,\s]", line):
        cells = line.split(",")
    else:
        cells = line.replace(",", ".").split(";" if ";" in line else None)
    return [cell.strip() for cell in cells]


def _in_order(cells: list[str], header: list[str]) -> list[str]:
    if len(cells) != len(header):
        cells = cells if any(cells[8:]) else cells[:8]  # a spreadsheet's spare columns
        header = [name for name in header if name in NAMES]  # as in "# format: t tx ..."
    return [cells[header.index(name)] for name in NAMES] if len(cells) == len(header) else cells


def _poses(rows: np.ndarray) -> np.ndarray:
    """The rows that hold one, in order of time. Trackers write NaN or zeros while they are lost."""
    rows = rows[(np.abs(rows) < 1e30).all(axis=1)]
    rows = np.unique(rows[np.abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) < 0.02], axis=0)
    if len(rows) < 2:
        raise ValueError(f"holds no trajectory; a TUM file has lines of {COLUMNS}, ending in a unit quaternion")
    if len(twice := rows[1:, 0][np.diff(rows[:, 0]) == 0]):
        raise ValueError(f"has two poses for t = {twice[0]:.15g}; give one trajectory, with times in full precision")
    return rows


def _seconds(timestamps: np.ndarray, rate_hz: float | None) -> np.ndarray:
    is_counter = (timestamps == timestamps.round()).all()
    if is_counter and rate_hz is None:
        raise ValueError(
            "has whole numbers for time; give how many make a second as poses_rate_hz "
            "(for DPVO, the video's frame rate over its stride)"
        )
    if rate_hz is not None and not is_counter:
        raise ValueError("has fractions for time, which are taken as seconds; leave poses_rate_hz empty")
    return timestamps / (rate_hz or 1)


def _check_times(poses: ExternalPoses, offset_s: float, duration_s: float) -> None:
    if poses.period_s > MAX_PERIOD_S:
        raise ValueError(
            f"has a pose only every {poses.period_s:.3g} s; at least one a second is needed. "
            "Check the unit of its times, and poses_rate_hz"
        )
    if np.count_nonzero((poses.t >= 0) & (poses.t <= duration_s)) < 2:
        raise ValueError(
            f"runs from {poses.t[0]:.1f} to {poses.t[-1]:.1f} s, and the video from 0 to {duration_s:.1f} s; "
            f"if they start together, set poses_offset_s to {offset_s - poses.t[0]:.3f}"
        )
