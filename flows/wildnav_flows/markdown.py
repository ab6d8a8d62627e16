"""Markdown for artifacts, in which users' text stays text."""

import re
from collections.abc import Callable, Iterable, Sequence

from rich.console import Console, ConsoleRenderable, RenderHook
from rich.table import Table
from rich.text import Text


def text(words: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(str(words).split()))


def paragraph(words: object) -> str:
    """At the start of a line, more marks mean something: those of headings and lists."""
    return re.sub(r"^(\d*)([-+#.)])", r"\1\\\2", text(words))


def table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(text, cells))} |" for cells in lines)


def printed(console: Console, printing: Callable[[], None]) -> list[str]:
    """What a command would show in a terminal, as tables and paragraphs."""
    blocks = _Blocks()
    console.push_render_hook(blocks)
    try:
        printing()
    finally:
        console.pop_render_hook()
    return list(filter(None, blocks.found))


class _Blocks(RenderHook):
    def __init__(self) -> None:
        self.found: list[str] = []

    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        for shown in renderables:
            if isinstance(shown, Table):
                # A cell's indent would be lost.
                columns = [[re.sub("^  ", "· ", str(cell)) for cell in column.cells] for column in shown.columns]
                self.found.append(table([column.header for column in shown.columns], zip(*columns, strict=True)))
            elif isinstance(shown, Text):
                self.found.append(paragraph(shown))
        return []
