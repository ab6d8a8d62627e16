"""Episode ids in text, as people and spreadsheets save it: a plain list, or a table with a column of them."""

import csv
import re
from collections.abc import Iterator

COLUMN = "episode_id"
EPISODE_ID = re.compile(r"[0-9a-f]{16}-[0-9]{6,}")
DELIMITER = re.compile(r"[,;\t|]")


def typed_ids(text: str) -> Iterator[str]:
    """What is not an id is a ValueError, or a mistyped one would be left out unseen."""
    for line, word in _words(text.lower().splitlines()):
        if EPISODE_ID.fullmatch(word):
            yield word
        elif word and not _is_header(word):
            raise ValueError(f"line {line} has {word[:40]!r}, which is not an id such as 5c1e0d9a7b3f2e48-000123")


def _words(lines: list[str]) -> Iterator[tuple[int, str]]:
    """With their lines' numbers. Whatever stands above a header is a title."""
    for number, line in enumerate(lines, 1):
        if EPISODE_ID.search(line):
            break
        if any(map(_is_header, DELIMITER.split(line))):
            return _column(lines, number) if DELIMITER.search(line) else _listed(lines, number)
    return _listed(lines, 0)


def _listed(lines: list[str], header_line: int) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines[header_line:], header_line + 1):
        yield from ((number, word) for word in re.split(r"""[\s,;"']+""", line.partition("#")[0]))


def _column(lines: list[str], header_line: int) -> Iterator[tuple[int, str]]:
    header = lines[header_line - 1]
    delimiter = max(",;\t|", key=header.count)
    rows = csv.reader(lines[header_line - 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    place = [*map(_is_header, next(rows))].index(True)
    for cells in rows:
        number = header_line - 1 + rows.line_num
        if "".join(cells).strip() and not cells[0].startswith("# "):
            if len(cells) <= place:
                raise ValueError(f"line {number} has no {COLUMN} cell")
            yield number, cells[place].partition("#")[0].strip()


def _is_header(cell: str) -> bool:
    return re.sub(r"[\W_]+", "_", cell).strip("_") == COLUMN
