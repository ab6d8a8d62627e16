"""Read a CSV table as people and spreadsheets save it. Faults are ValueErrors until `blaming` names the file."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from io import StringIO
from pathlib import Path

from wildnav_data.errors import UsageError


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise UsageError(f"{file}: it is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise UsageError(f"{file}: it cannot be read ({error.strerror}); check its name and permissions") from None
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None


def read_table(
    file: Path, known: Sequence[str], other_names: Mapping[str, str], largest_mb: int
) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The columns' names, and each row's line number and cells. The first of `known` marks the header."""
    if file.stat().st_size > largest_mb * 1e6:
        raise ValueError(f"it is larger than the limit of {largest_mb} MB; make it smaller")
    (header_line, header), *records = _table(file.read_text(encoding="utf-8-sig"), known)
    return _columns(header, header_line, known, other_names), [row for row in records if row[1] != header]


def filled_cells(line: int, cells: list[str], columns: list[str]) -> dict[str, str]:
    if surplus := [cell for cell in cells[len(columns) :] if cell]:
        raise ValueError(f"line {line} has '{surplus[0]}' beyond the last column; quote values that hold a comma")
    return {column: cell for column, cell in zip(columns, cells, strict=False) if cell}


def _table(text: str, known: Sequence[str]) -> list[tuple[int, list[str]]]:
    """From the header on. The delimiter is the one that makes the first known column a cell of its own."""
    lines = StringIO(text).readlines()
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            if known[0] in (_column_name(cell) for cell in line.split(delimiter)):
                return _records(lines, start, delimiter)
    raise ValueError(f"no header row has a '{known[0]}' column; add one, with any of {', '.join(known[1:])}")


def _records(lines: list[str], start: int, delimiter: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    records, line = [], start + 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells) and not cells[0].startswith("# "):
                records.append((line, cells))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is not valid CSV ({error}); check its quotation marks") from None
    return records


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
