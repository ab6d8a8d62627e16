"""Printing and progress bars. Markup is off everywhere, so a file named "[red].mp4" is shown as that."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from wildnav_data.pipeline.executor import Status

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

    from wildnav_data.pipeline.runner import OnProgress

_open_bars: list["Progress"] = []


class Line(NamedTuple):
    text: str = ""
    style: str | None = None


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """The rest hold figures, and are aligned right."""


Block = Line | Table
"""A part of a summary, for a terminal or for a Prefect artifact."""


@functools.cache
def console(stderr: bool = False) -> "Console":
    """Made at its first use, so that --help loads no library but click."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False, stderr=stderr)


def show(blocks: Iterable[Block]) -> None:
    import rich.table

    for block in blocks:
        if isinstance(block, Line):
            say(*block)
            continue
        table = rich.table.Table(box=None, pad_edge=False)
        for index, heading in enumerate(block.headings):
            table.add_column(heading, justify="left" if index < block.text_columns else "right", overflow="fold")
        for row in block.rows:
            table.add_row(*row)
        console().print(table)


def say(text: str = "", style: str | None = None) -> None:
    """Unwrapped, so that paths and commands can be copied."""
    console().print(text, style=style, soft_wrap=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def progress_bars() -> Iterator["Progress"]:
    """A nested call gets the display that is open, since two would draw over each other."""
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

    if _open_bars:
        yield _open_bars[0]
        return
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    aside = console(stderr=True)
    with Progress(*columns, TimeElapsedColumn(), console=aside, transient=True, disable=not aside.is_terminal) as bars:
        _open_bars.append(bars)
        try:
            yield bars
        finally:
            _open_bars.clear()


@contextmanager
def bar(bars: "Progress", name: str) -> Iterator[Callable[[str, float], None]]:
    """It pulses until there is progress to show, since a short video is one piece of work."""
    task = bars.add_task(name, total=None)

    def on_progress(step: str, share: float) -> None:
        bars.update(task, description=f"{name}: {step}", completed=share, total=1 if share else None)

    try:
        yield on_progress
    finally:
        bars.remove_task(task)


@contextmanager
def stage_bar(bars: "Progress", name: str) -> Iterator["OnProgress"]:
    with bar(bars, name) as show:
        yield lambda progress: show(progress.stage, progress.share)


@contextmanager
def waiting(what: str) -> Iterator[None]:
    with progress_bars() as bars, bar(bars, what):
        yield


STATUS = Status(lambda text: console(stderr=True).print(text, soft_wrap=True), waiting)
