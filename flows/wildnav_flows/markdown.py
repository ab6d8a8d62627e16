"""Markdown for artifacts, in which users' text stays text."""

import base64
import re
from collections.abc import Iterable, Sequence

from wildnav_data.cli.terminal import Block, Line

MAX_ROWS = 100


def text(words: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(str(words).split()))


def paragraph(words: object) -> str:
    """At the start of a line, more marks mean something: those of headings and lists."""
    return re.sub(r"^(\d*)([-+#.)])", r"\1\\\2", text(words))


def section(title: str, headings: Sequence[object], rows: Sequence[Sequence[object]]) -> list[str]:
    """A titled table of the first rows, or nothing if there are none."""
    more = [f"And {len(rows) - MAX_ROWS:,} more."] if len(rows) > MAX_ROWS else []
    return [f"### {title}", table(headings, rows[:MAX_ROWS]), *more] if rows else []


def table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(text, cells))} |" for cells in lines)


def from_blocks(blocks: Iterable[Block]) -> list[str]:
    """A command's summary, as paragraphs and tables."""
    parts = []
    for block in blocks:
        if isinstance(block, Line):
            parts.append(paragraph(block.text))
        else:  # a cell's indent would be lost
            parts.append(table(block.headings, ([re.sub("^  ", "· ", cell) for cell in row] for row in block.rows)))
    return list(filter(None, parts))


def image(jpeg: bytes) -> str:
    """Inline, so that showing it takes no other server."""
    return f"![](data:image/jpeg;base64,{base64.b64encode(jpeg).decode()})"
