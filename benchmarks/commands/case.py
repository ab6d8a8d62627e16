"""What a file in this folder needs to declare its cases."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

Steps = Callable[[Path, int], Iterator[tuple[str, list[str]]]]


@dataclass(frozen=True)
class Case:
    steps: Steps
    usual: int
    unit: str
    grows: bool


def case(usual: int, unit: str, grows: bool = True) -> Callable[[Steps], Case]:
    """Marks a generator that is given an empty folder and a size, and yields a title and a command for each row.

    A command has finished when the generator goes on. Whatever the generator does itself is not timed.
    A case that never `grows` is run at its usual size alone.
    """
    return lambda steps: Case(steps, usual, unit, grows)
