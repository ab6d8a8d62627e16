"""How work appears in Prefect: task runs with retries, and failures in the user's words."""

import functools
import inspect
import logging
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import ParamSpec, TypeVar

from prefect import Flow, flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import FailedRun, TerminationSignal
from prefect.states import Cancelled, Failed, State

from wildnav_data.builder.build import is_transient
from wildnav_flows.processes import Say
from wildnav_flows.progress import DONE, current_progress, ensure_summary, in_form_words, tracking
from wildnav_format.errors import SourceError, UsageError

P = ParamSpec("P")
T = TypeVar("T")

RETRY_DELAYS_S = [5, 20]
"""Short, since a cancelled run waits for them, and is killed after 30 s."""
EXPECTED = (UsageError, SourceError, OSError)
"""Their messages name the cause."""
STOPS = (CancelledError, TerminationSignal, KeyboardInterrupt)


def as_task_run(name: str, work: Callable[[Say], T]) -> T:
    """Calls `work` in this thread, with the task run's log. Returns what it returns, or raises what it last raised."""
    results: list[T] = []
    errors: list[BaseException] = []

    def attempt() -> State | None:
        try:
            results.append(work(get_run_logger().info))
        except (Exception, TerminationSignal) as error:
            errors.append(error)
            if isinstance(error, STOPS):
                return Cancelled()
            if not isinstance(error, EXPECTED):
                raise
            # Returned, since Prefect logs a traceback for whatever is raised.
            return Failed(message=_cause(error), data=error)
        return None

    step = current_progress().begin(name)
    _step(name, attempt, return_state=True)
    if not results:
        if not isinstance(errors[-1], STOPS):
            step.state = f"failed: {_cause(errors[-1])}"
        raise errors[-1]
    step.state = DONE
    return results[0]


@task(
    name="step",
    task_run_name="{name}",
    retries=len(RETRY_DELAYS_S),
    retry_delay_seconds=RETRY_DELAYS_S,
    retry_condition_fn=lambda _task, _run, state: is_transient(state.data),
    cache_policy=NO_CACHE,
    persist_result=False,
)
def _step(name: str, attempt: Callable[[], State | None]) -> State | None:
    return attempt()


def form_flow(name: str, run_name: str) -> Callable[[Callable[P, State]], Flow[P, State]]:
    """Makes a flow whose every run ends with a summary. `run_name` is a template of its required parameters."""

    def decorate(function: Callable[P, State]) -> Flow[P, State]:
        @functools.wraps(function)
        def run(*arguments: P.args, **named: P.kwargs) -> State:
            logging.getLogger("prefect.flow_runs").addFilter(_is_news)
            with tracking(inspect.signature(function).parameters) as progress:
                try:
                    return function(*arguments, **named)
                except EXPECTED as error:
                    progress.summarise("Failed", cause := _cause(error))
                    return Failed(message=cause)
                except BaseException as error:
                    progress.summarise("Cancelled" if isinstance(error, STOPS) else "Failed", _cause(error))
                    raise

        return flow(
            name=name,
            flow_run_name=run_name,
            # The rest of the docstring is shown beside the fields.
            description=(inspect.getdoc(function) or "").partition("\n\nArgs:")[0],
            persist_result=False,
            on_failure=[ensure_summary],
            on_crashed=[ensure_summary],
            on_cancellation=[ensure_summary],
        )(run)

    return decorate


def _cause(error: BaseException) -> str:
    if isinstance(error, STOPS):
        return "It was stopped before it was done. Run it again to go on from there."
    if isinstance(error, EXPECTED):
        return in_form_words(str(error))
    return f"wildnav itself failed ({type(error).__name__}: {error}). Please report it, with the traceback in the log."


def _is_news(record: logging.LogRecord) -> bool:
    """After a run that returned Failed, Prefect logs an "unexpected exception" with a traceback of its own."""
    return not (record.exc_info and isinstance(record.exc_info[1], FailedRun))
