"""Read a CSV manifest as people and spreadsheets save it."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from wildnav_data.io.spreadsheet import read_table, with_slashes
from wildnav_format.errors import file_errors_as_usage
from wildnav_format.urls import is_web, scrubbed
from wildnav_format.vocabulary import SPLITS, Platform

FOV_RANGE_DEG = (20.0, 170.0)
CAMERA_HEIGHT_RANGE_M = (0.1, 5.0)
IMAGE_RATE_RANGE_HZ = (0.1, 960.0)
MAX_MB = 64
# Names that people use for a column, and that spelling alone would not lead to.
OTHER_NAMES = {
    **dict.fromkeys(("fov", "hfov", "fov_h", "fov_x", "horizontal_fov", "field_of_view"), "fov_deg"),
    **dict.fromkeys(("height_m", "camera_height", "cam_height"), "camera_height_m"),
    **dict.fromkeys(("image_fps", "images_per_second"), "image_rate_hz"),
    **dict.fromkeys(("pose_file", "poses_file", "pose_path", "poses_path"), "poses"),
}


@dataclass(frozen=True, slots=True)
class Row:
    manifest: Path
    line: int
    path: str
    facts: dict[str, Any]  # the filled cells, by the names of Source's fields


def clean_text(cell: str) -> str:
    """Control characters and odd spacing would make two cities of one."""
    return " ".join(re.sub(r"[\x00-\x1f]", " ", unicodedata.normalize("NFC", cell)).split())


def _one_of(choices: tuple[str, ...]) -> Callable[[str], str]:
    def parse(cell: str) -> str:
        if cell.lower() not in choices:
            raise ValueError(f"write one of {', '.join(choices)}, or leave it empty")
        return cell.lower()

    return parse


def _number(limits: tuple[float, float], unit: str, symbols: str) -> Callable[[str], float]:
    def parse(cell: str) -> float:
        cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
        if limits[1] >= 1000 and re.match(r"[+-]?[1-9]\d{0,2},\d{3}(?!\d)", cell):
            raise ValueError("its comma could mark decimals or thousands; write a decimal point, or no mark")
        match = re.fullmatch(rf"([+-]?\d*[.,]?\d+(?:e[+-]?\d+)?)\s*(?:{symbols})?", cell, re.IGNORECASE)
        if not match or not limits[0] <= (value := float(match[1].replace(",", "."))) <= limits[1]:
            wanted = f"from {limits[0]:g} to {limits[1]:g}" if limits[1] < 1000 or match else "in plain digits"
            raise ValueError(f"write a number of {unit} {wanted}, or leave it empty")
        return value

    return parse


def _file(cell: str) -> str:
    if re.search(r"[\0\n]", cell) or is_web(cell):
        raise ValueError("name a file on this machine or on a store, or leave it empty")
    return with_slashes(cell)


def _yes_or_no(cell: str) -> bool:
    return _one_of(("yes", "no", "true", "false", "1", "0"))(cell) in ("yes", "true", "1")


PARSERS: dict[str, Callable[[str], object]] = {
    "city": clean_text,
    "country": clean_text,
    "platform": _one_of(get_args(Platform)),
    "fov_deg": _number(FOV_RANGE_DEG, "degrees", "°|deg"),
    "camera_height_m": _number(CAMERA_HEIGHT_RANGE_M, "metres", "m"),
    "image_rate_hz": _number(IMAGE_RATE_RANGE_HZ, "images a second", "hz|fps"),
    "split": _one_of(tuple(SPLITS)),
    "poses": _file,
    "poses_rate_hz": _number((0.1, 1e9), "counts a second", "hz"),
    "poses_offset_s": _number((-1e10, 1e10), "seconds", "s"),
    "poses_metric": _yes_or_no,
    "url": str,
    "license": clean_text,
}
COLUMNS = ("path", *PARSERS)


def read_manifest(manifest: Path) -> list[Row]:
    with file_errors_as_usage(manifest):
        try:
            rows = [_row(manifest, *record) for record in read_table(manifest, COLUMNS, OTHER_NAMES, MAX_MB)]
        except UnicodeError:
            raise
        except ValueError as error:
            raise ValueError(scrubbed(str(error))) from None
        if not rows:
            raise ValueError("it lists no video; add a row for each below the header")
    return rows


def _row(manifest: Path, line: int, filled: dict[str, str]) -> Row:
    if "path" not in filled or re.search(r"[\0\n]", filled["path"]):
        raise ValueError(f"line {line} has no usable path; name a video or folder, or delete the row")
    facts = {}
    for column, parse in PARSERS.items():
        if column in filled:
            try:
                facts[column] = parse(filled[column])
            except ValueError as error:
                raise ValueError(f"line {line} has {column} '{filled[column]}'; {error}") from None
    if "poses" not in facts:  # a spreadsheet's column is often filled all the way down
        facts = {column: value for column, value in facts.items() if not column.startswith("poses_")}
    return Row(manifest, line, with_slashes(filled["path"]), facts)
