"""Where work runs, and how to keep a bounded amount of it in flight."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from wildnav_data.io.store import Store
from wildnav_format.errors import SourceError

T = TypeVar("T")
Item = TypeVar("Item")


class WorkerFailed(SourceError):
    """A task hung, or its worker died twice. It may be the machine's fault, so another try may succeed."""


class WorkersLost(SourceError):
    """No worker is left for any video."""


class SharedFolder(NamedTuple):
    """One that workers read and write, wherever they are."""

    what: str
    store: Store
    scratch: str = ""
    """The prefix under which a passing file does no harm."""


class Workers(Protocol):
    @property
    def count(self) -> int:
        """How many tasks can run at once. On a cluster it changes."""

    def submit(self, task: Callable[[], T], weight: float = 1, on_device: bool = False) -> Future[T]:
        """Runs a picklable task in another process. It is allowed `weight` times the usual time.

        A task that crashes or hangs fails with WorkerFailed and harms no other. Tasks `on_device` go to one worker
        for each GPU, which keeps the models that they load.
        """

    def cancel(self) -> None:
        """Stops what is running and refuses more. Waiting callers get CancelledError."""


def each(
    workers: Workers, task: Callable[[Item], object], items: Iterable[Item], weight: float, on_device: bool = False
) -> Iterator[Item]:
    """Runs the task on each item, and yields the items in order as they are done.

    Items are drawn only as room is made, and passed on as soon as they are done, so chaining two of these overlaps
    their stages.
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
            while in_flight and (len(in_flight) >= 2 * workers.count or in_flight[0][1].done()):
                yield oldest()
        while in_flight:
            yield oldest()
    finally:
        for _, future in in_flight:
            future.cancel()
