"""How work appears in Prefect: task runs with retries, failures in the form's words, and a summary however it ends."""

import functools
import inspect
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, flow, get_client, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import FailedRun, TerminationSignal
from prefect.logging.loggers import flow_run_logger
from prefect.states import Cancelled, Failed, State

from wildnav_data.builder.build import is_transient
from wildnav_flows import markdown
from wildnav_flows.processes import Say
from wildnav_flows.wording import for_form
from wildnav_format.errors import SourceError, UsageError

DONE = "done"
SUMMARY: dict[str, Any] = {"key": "summary", "description": "What was done, and what was not"}
P = ParamSpec("P")
T = TypeVar("T")

RETRY_DELAYS_S = [5, 20]
"""Short, since a cancelled run waits for them, and is killed after 30 s."""
EXPECTED = (UsageError, SourceError, OSError)
"""Their messages name the cause."""
STOPS = (CancelledError, TerminationSignal, KeyboardInterrupt)


@dataclass(slots=True)
class Step:
    name: str
    state: str = "stopped"


@dataclass(slots=True)
class Progress:
    """A flow run's steps so far, for the summary that it leaves if it ends early."""

    parameters: Collection[str]
    """The names of the form's fields."""
    planned: list[str] = field(default_factory=list)
    steps: dict[object, Step] = field(default_factory=dict)

    def begin(self, name: str, key: object = None) -> Step:
        """It replaces an earlier step with the same key."""
        step = self.steps[key or object()] = Step(name)
        return step

    def undo(self, reason: str) -> None:
        for step in self.steps.values():
            step.state = reason if step.state == DONE else step.state

    def summarise(self, ending: str, cause: str) -> None:
        unstarted = Counter(self.planned) - Counter(step.name for step in self.steps.values())
        done = [(step.name,) for step in self.steps.values() if step.state == DONE]
        undone = [(step.name, step.state) for step in self.steps.values() if step.state != DONE]
        undone += [(name, "not started") for name in unstarted.elements()]
        parts = [_headline(ending, cause), *markdown.section("Not done", ["Step", "Why"], undone)]
        get_run_logger().error("%s: %s", ending, cause)
        create_markdown_artifact("\n\n".join(parts + markdown.section("Done", ["Step"], done)), **SUMMARY)


_progress: ContextVar[Progress] = ContextVar("progress")
current_progress = _progress.get


@contextmanager
def _tracking(parameters: Collection[str]) -> Iterator[Progress]:
    token = _progress.set(Progress(parameters))
    try:
        yield _progress.get()
    finally:
        _progress.reset(token)


def in_form_words(message: str) -> str:
    return for_form(message, current_progress().parameters)


def _ensure_summary(flow: Flow[..., Any], flow_run: FlowRun, state: State) -> None:
    """A hook, for a run that could leave no summary itself: its process was killed, or its values were refused."""
    with get_client(sync_client=True) as client:
        artifacts = client.read_artifacts(flow_run_filter=FlowRunFilter(id=FlowRunFilterId(any_=[flow_run.id])))
        # Prefect stores an exception as an artifact of another type.
        if any(artifact.type == "markdown" for artifact in artifacts):
            return
        ending = "Cancelled" if state.is_cancelling() else state.name or "Failed"
        cause = state.message or "It was stopped before it could say what it had done."
        flow_run_logger(flow_run, flow).error("%s: %s", ending, cause)
        client.create_artifact(
            ArtifactCreate(type="markdown", data=_headline(ending, cause), flow_run_id=flow_run.id, **SUMMARY)
        )


def _headline(ending: str, cause: str) -> str:
    return f"**{ending}.** {markdown.text(cause)}"


def as_task_run(name: str, work: Callable[[Say], T], key: object = None) -> T:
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
            return Failed(message=explain(error), data=error)
        return None

    step = current_progress().begin(name, key)
    _step(name, attempt, return_state=True)
    if not results:
        if not isinstance(errors[-1], STOPS):
            step.state = f"failed: {explain(errors[-1])}"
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
            for logger in "prefect.flow_runs", "prefect.task_runs":
                logging.getLogger(logger).addFilter(_is_news)
            with _tracking(inspect.signature(function).parameters) as progress:
                try:
                    return function(*arguments, **named)
                except EXPECTED as error:
                    progress.summarise("Failed", cause := explain(error))
                    return Failed(message=cause)
                except BaseException as error:
                    progress.summarise("Cancelled" if isinstance(error, STOPS) else "Failed", explain(error))
                    raise

        return flow(
            name=name,
            flow_run_name=run_name,
            # The rest of the docstring is shown beside the fields.
            description=(inspect.getdoc(function) or "").partition("\n\nArgs:")[0],
            persist_result=False,
            on_failure=[_ensure_summary],
            on_crashed=[_ensure_summary],
            on_cancellation=[_ensure_summary],
        )(run)

    return decorate


def explain(error: BaseException) -> str:
    """Why a step or a run ended early, in the form's words."""
    if isinstance(error, STOPS):
        return "It was stopped before it was done. Run it again to go on from there."
    if isinstance(error, EXPECTED):
        return in_form_words(str(error))
    return f"wildnav itself failed ({type(error).__name__}: {error}). Please report it, with the traceback in the log."


def _is_news(record: logging.LogRecord) -> bool:
    """After a run that returned Failed, Prefect logs the failure again, with an empty traceback or one of its own."""
    return not (record.exc_info and isinstance(record.exc_info[1], FailedRun | None))
