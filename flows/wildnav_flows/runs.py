"""How work appears in Prefect: task runs with retries, and failures in the user's words."""

import functools
import logging
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import ParamSpec, TypeVar

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import FailedRun, TerminationSignal
from prefect.states import Cancelled, Failed, State

from wildnav_data.errors import SourceError, UsageError
from wildnav_data.pipeline.runs import may_pass
from wildnav_flows.processes import Say

P = ParamSpec("P")
T = TypeVar("T")

RETRY_DELAYS_S = [5, 20]
"""Short, since a cancelled run waits for them, and is killed after 30 s."""
EXPECTED = (UsageError, SourceError, OSError)
"""Their messages name the cause."""


def as_task_run(name: str, work: Callable[[Say], T]) -> T:
    """Calls `work` in this thread, with the task run's log. Returns what it returns, or raises what it last raised."""
    results: list[T] = []
    errors: list[BaseException] = []

    def attempt() -> State | None:
        try:
            results.append(work(get_run_logger().info))
        except (Exception, TerminationSignal) as error:
            errors.append(error)
            if isinstance(error, CancelledError | TerminationSignal):
                return Cancelled()
            if not isinstance(error, EXPECTED):
                raise
            # Returned, since Prefect logs a traceback for whatever is raised.
            return Failed(message=str(error), data=error)
        return None

    _step(name, attempt, return_state=True)
    if not results:
        raise errors[-1]
    return results[0]


@task(
    name="step",
    task_run_name="{name}",
    retries=len(RETRY_DELAYS_S),
    retry_delay_seconds=RETRY_DELAYS_S,
    retry_condition_fn=lambda _task, _run, state: may_pass(state.data),
    cache_policy=NO_CACHE,
    persist_result=False,
)
def _step(name: str, attempt: Callable[[], State | None]) -> State | None:
    return attempt()


def without_tracebacks(flow_function: Callable[P, State]) -> Callable[P, State]:
    """A failure that the user can act on becomes the run's message."""

    @functools.wraps(flow_function)
    def run(*arguments: P.args, **named: P.kwargs) -> State:
        logging.getLogger("prefect.flow_runs").addFilter(_is_news)
        try:
            return flow_function(*arguments, **named)
        except EXPECTED as error:
            return Failed(message=str(error))

    return run


def _is_news(record: logging.LogRecord) -> bool:
    """After a run that returned Failed, Prefect logs an "unexpected exception" with a traceback of its own."""
    return not (record.exc_info and isinstance(record.exc_info[1], FailedRun))
