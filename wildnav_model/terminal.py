"""Printing and progress. Only the first rank speaks, and markup is off, so that names are shown as they are."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

LOG_INTERVAL_S = 60


def is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def console(stderr: bool = False) -> Console:
    return Console(markup=False, emoji=False, highlight=False, stderr=stderr, quiet=not is_first_rank())


def say(text: str = "") -> None:
    console().print(text, soft_wrap=True)


def tracked(items: Collection[T], what: str, remark: Callable[[], str] = str) -> Iterator[T]:
    """A bar in a terminal. A log gets a line a minute."""
    if not items:
        return
    aside = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=aside, transient=True, disable=not aside.is_terminal) as bars:
        task = bars.add_task(what, total=len(items))
        started = logged = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            bars.update(task, completed=done, description=f"{what} {remark()}")
            if not aside.is_terminal and (now := time.monotonic()) - logged > LOG_INTERVAL_S:
                left, logged = timedelta(seconds=round((now - started) * (len(items) / done - 1))), now
                aside.print(f"{what}: {done:,} of {len(items):,}, {left} left. {remark()}", soft_wrap=True)
