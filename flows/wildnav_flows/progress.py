"""A flow run's steps so far, and the summary that it leaves if it ends early."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from prefect import Flow, get_client, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import FlowRun
from prefect.logging.loggers import flow_run_logger
from prefect.states import State

from wildnav_flows import markdown
from wildnav_flows.wording import for_form

DONE = "done"
SUMMARY: dict[str, Any] = {"key": "summary", "description": "What was done, and what was not"}


@dataclass(slots=True)
class Step:
    name: str
    state: str = "stopped"


@dataclass(slots=True)
class Progress:
    parameters: Collection[str]
    """The names of the form's fields."""
    planned: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def begin(self, name: str) -> Step:
        self.steps.append(step := Step(name))
        return step

    def undo(self, reason: str) -> None:
        for step in self.steps:
            step.state = reason if step.state == DONE else step.state

    def summarise(self, ending: str, cause: str) -> None:
        unstarted = Counter(self.planned) - Counter(step.name for step in self.steps)
        done = [(step.name,) for step in self.steps if step.state == DONE]
        undone = [(step.name, step.state) for step in self.steps if step.state != DONE]
        undone += [(name, "not started") for name in unstarted.elements()]
        parts = [_headline(ending, cause), *markdown.section("Not done", ["Step", "Why"], undone)]
        get_run_logger().error("%s: %s", ending, cause)
        create_markdown_artifact("\n\n".join(parts + markdown.section("Done", ["Step"], done)), **SUMMARY)


_progress: ContextVar[Progress] = ContextVar("progress")
current_progress = _progress.get


@contextmanager
def tracking(parameters: Collection[str]) -> Iterator[Progress]:
    token = _progress.set(Progress(parameters))
    try:
        yield _progress.get()
    finally:
        _progress.reset(token)


def in_form_words(message: str) -> str:
    return for_form(message, current_progress().parameters)


def ensure_summary(flow: Flow[..., Any], flow_run: FlowRun, state: State) -> None:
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
