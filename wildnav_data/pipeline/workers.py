"""Where work runs, and how to keep a bounded amount of it in flight."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Protocol, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")


class Workers(Protocol):
    count: int

    def submit(self, task: Callable[[], T], weight: float = 1, on_device: bool = False) -> Future[T]:
        """Runs a picklable task in another process. It is allowed `weight` times the usual time.

        A task that crashes or hangs fails with SourceError and harms no other. Tasks `on_device` go to one worker
        for each GPU, which keeps the models that they load.
        """

    def cancel(self) -> None:
        """Stops what is running and refuses more. Waiting callers get CancelledError."""


def each(
    workers: Workers, task: Callable[[Item], object], items: Iterable[Item], weight: float, on_device: bool = False
) -> Iterator[Item]:
    """Runs the task on each item, and yields the items in order as they are done.

    Items are drawn only as room is made, so chaining two of these overlaps their stages.
    """
    in_flight: deque[tuple[Item, Future[object]]] = deque()

    def oldest() -> Item:
        item, future = in_flight.popleft()
        future.result()
        return item

    try:
        for item in items:
            in_flight.append((item, workers.submit(partial(task, item), weight, on_device)))
            # Twice the workers, so that one slow item does not leave the others idle.
            if len(in_flight) >= 2 * workers.count:
                yield oldest()
        while in_flight:
            yield oldest()
    finally:
        for _, future in in_flight:
            future.cancel()
