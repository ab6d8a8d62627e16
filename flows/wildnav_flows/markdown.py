"""Markdown for artifacts, in which users' text stays text."""

import re
from collections.abc import Callable, Iterable, Sequence

from rich.console import Console, ConsoleRenderable, RenderHook
from rich.table import Table
from rich.text import Text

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


def printed(console: Console, printing: Callable[[], None], reword: Callable[[str], str] = str) -> list[str]:
    """What a command would show in a terminal, as tables and paragraphs. `reword` gets each line and cell."""
    blocks = _Blocks(reword)
    console.push_render_hook(blocks)
    try:
        printing()
    finally:
        console.pop_render_hook()
    return list(filter(None, blocks.found))


class _Blocks(RenderHook):
    def __init__(self, reword: Callable[[str], str]) -> None:
        self._reword = reword
        self.found: list[str] = []

    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        for shown in renderables:
            if isinstance(shown, Table):
                # A cell's indent would be lost.
                columns = [
                    [re.sub("^  ", "· ", self._reword(str(cell))) for cell in column.cells] for column in shown.columns
                ]
                self.found.append(table([column.header for column in shown.columns], zip(*columns, strict=True)))
            elif isinstance(shown, Text):
                self.found.append(paragraph(self._reword(str(shown))))
        return []
