"""Printing and progress. Only the first rank prints, and markup is off, so that names are shown as they are."""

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


def with_progress(items: Collection[T], description: str, status: Callable[[], str] = str) -> Iterator[T]:
    """Yields the items, with a progress bar in a terminal, or a line a minute in a log."""
    if not items:
        return
    stderr = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bars:
        task = bars.add_task(description, total=len(items))
        started = logged = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            bars.update(task, completed=done, description=f"{description} {status()}")
            if not stderr.is_terminal and (now := time.monotonic()) - logged > LOG_INTERVAL_S:
                left, logged = timedelta(seconds=round((now - started) * (len(items) / done - 1))), now
                stderr.print(f"{description}: {done:,} of {len(items):,}, {left} left. {status()}", soft_wrap=True)
