"""How a run says what it is doing, to a terminal or to a log."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Status:
    note: Callable[[str], object] = lambda _: None
    """Something that the user should read. Called from any thread."""
    waiting: Callable[[str], AbstractContextManager[object]] = nullcontext
    """Encloses a step that may take a while."""


SILENT = Status()
