"""Read a CSV table as people and spreadsheets save it, and write one that is safe to open in a spreadsheet.

Faults in reading are ValueErrors until `file_errors_as_usage` names the file.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from io import StringIO
from itertools import pairwise
from pathlib import Path

from wildnav_format.errors import check_file_size
from wildnav_format.urls import is_url

MAX_TITLE_ROWS = 50
INVISIBLE = "\ufeff\u200b\u200e\u200f\u202a\u202b\u202c"
"""Marks that come along when text is copied from a web page or a Windows dialog."""
FORMULA_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}
# A spreadsheet that splits at semicolons or tabs, as many do, begins a cell there whatever our quotes say.
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it. Numbers stay as they are."""
    text = StringIO()
    inert = ([_FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(inert)
    return text.getvalue()


def with_slashes(name: str) -> str:
    """A file's name as it was typed on Windows."""
    return name if is_url(name) else name.replace("\\", "/")


def read_table(
    file: Path, known: Sequence[str], other_names: Mapping[str, str], largest_mb: int
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its filled cells in the `known` columns. The first of those must be there."""
    check_file_size(file, largest_mb)
    lines = StringIO(file.read_text(encoding="utf-8-sig")).readlines()
    start, delimiter = _find_header(lines, known)
    records = _records(lines, start, delimiter)
    _, header = next(records)
    columns = _columns(header, start + 1, known, other_names)
    for line, cells in records:
        # Files that were joined end to end repeat their header.
        if any(cells) and not _is_comment(cells[0]) and cells != header:
            if delimiter == "," and len(cells) > len(header):
                _refuse_split_number(line, cells)
            yield line, _filled(line, cells, columns, known)


def _find_header(lines: list[str], known: Sequence[str]) -> tuple[int, str]:
    """The line and delimiter that give the most known columns: a title such as `Path,D:/walks` has one too."""
    ranks = {}
    for start, line in enumerate(lines[:MAX_TITLE_ROWS]):
        for delimiter in ",;\t|":
            if known[0] in (names := {_column_name(cell) for cell in line.split(delimiter)}):
                ranks[start, delimiter] = (not _is_comment(line), len(names.intersection(known)))
    if not ranks:
        raise ValueError(f"no header row has a '{known[0]}' column; add one, with any of {', '.join(known[1:])}")
    return max(ranks, key=ranks.__getitem__)


def _is_comment(text: str) -> bool:
    return text.startswith(("# ", "```"))


def _records(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, [cell.strip().strip(INVISIBLE).strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is not valid CSV ({error}); check its quotation marks") from None


def _refuse_split_number(line: int, cells: list[str]) -> None:
    """In a row that is too long. Where it ends in empty cells, the decimals would pass for the next column."""
    for whole, decimals in pairwise(cells):
        if re.fullmatch(r"-?\d+", whole) and re.fullmatch(r"\d+ ?\D{0,3}", decimals):
            raise ValueError(
                f"line {line} has more cells than the header; if '{whole},{decimals}' is one number, "
                "write it with a decimal point"
            )


def _filled(line: int, cells: list[str], columns: list[str], known: Sequence[str]) -> dict[str, str]:
    if surplus := [cell for cell in cells[len(columns) :] if cell]:
        raise ValueError(f"line {line} has '{surplus[0]}' beyond the last column; quote values that hold a comma")
    filled = {column: cell for column, cell in zip(columns, cells, strict=False) if cell and column in known}
    for column, cell in filled.items():
        if cell in FORMULA_ERRORS:
            raise ValueError(f"line {line} has {column} '{cell}'; mend the formula, or leave the cell empty")
    return filled


def _column_name(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def _columns(header: list[str], line: int, known: Sequence[str], other_names: Mapping[str, str]) -> list[str]:
    """Other columns are the user's own notes, unless they look like a failed attempt at one of ours."""
    names = [_column_name(cell) for cell in header]
    while not names[-1]:  # a spreadsheet's spare columns
        names.pop()
    absent = [column for column in known if column not in names]
    for cell, name in zip(header, names, strict=False):
        if name in known and names.count(name) > 1:
            raise ValueError(f"line {line} has the column '{name}' twice; keep one")
        if name not in known and (meant := get_close_matches(other_names.get(name, name), absent, 1, 0.75)):
            raise ValueError(
                f"line {line} has the unknown column '{cell}'; name it '{meant[0]}', or 'notes' to have it ignored"
            )
    return names
