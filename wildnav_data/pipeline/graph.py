"""What follows from the stages' declarations: their order, their fingerprints, and which share a task."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from operator import attrgetter
from typing import Any, NamedTuple

from pydantic import BaseModel

from wildnav_data.io.entry import fingerprint
from wildnav_data.pipeline.stage import Filter, FrameStage, ImageStage, Reader, Stage, Step
from wildnav_data.settings import Settings
from wildnav_format.errors import UsageError
from wildnav_format.schema import Video

_DEFAULTS = Settings()


def resolve(
    pipeline: Sequence[type[Stage]], video: Video, settings: Settings, media_identity: object = None
) -> dict[str, Step]:
    """The stages that apply to the video, each after its inputs."""
    stages = {stage.name: stage for stage in (kind(settings) for kind in pipeline) if stage.applies(video)}
    inputs = _inputs(stages)
    # Every stage sees the frames and the length that a reader gives, without naming it as an input.
    readers = {
        name: stage.version if (given := stage.depends_on(video)) is None else (stage.version, given)
        for name, stage in stages.items()
        if isinstance(stage, Reader)
    }
    steps: dict[str, Step] = {}

    def add(name: str) -> Step:
        if name not in steps:
            stage, before = stages[name], list(map(add, inputs[name]))
            own = own_fingerprint(stage), stage.depends_on(video), readers, media_identity
            steps[name] = Step(
                stage,
                tuple(inputs[name]),
                frozenset(readers.keys() - {name}).union(inputs[name], *(step.upstream for step in before)),
                fingerprint(own, sorted(step.fingerprint for step in before if not step.stage.finds_duplicates)),
                stage.finds_duplicates or any(step.follows_duplicates for step in before),
            )
        return steps[name]

    for name in stages:
        add(name)
    return steps


def settings_read(stage: Stage) -> list[str]:
    """Those that it declares, and those that its kind implies."""
    names = list(stage.reads)
    if stage.scope == "clip":
        names.append("video.clip_s")
    if isinstance(stage, ImageStage):
        names += ["video.picture_px", "reconstruct.rate_hz"]
    return names


def own_fingerprint(stage: Stage) -> str:
    """Covers only the settings that it reads, where they differ from the defaults that its version stands for."""
    changed = {}
    for name in settings_read(stage):
        if (value := attrgetter(name)(stage.settings)) != attrgetter(name)(_DEFAULTS):
            changed[name] = value.model_dump(exclude_defaults=True) if isinstance(value, BaseModel) else value
    code = stage.code_digests() or None
    return fingerprint(stage.name, stage.version, changed, option_values(stage), stage.local_files(), code)


def option_values(stage: Stage) -> dict[str, Any]:
    """As JSON, with sets sorted, since their order differs from process to process."""
    return {
        name: sorted(value, key=str) if isinstance(getattr(stage.options, name), set | frozenset) else value
        for name, value in stage.options.model_dump(mode="json").items()
    }


def _inputs(stages: dict[str, Stage]) -> dict[str, list[str]]:
    inputs = {
        name: [
            other.name
            for other in stages.values()
            if other is not stage and (isinstance(other, stage.inputs) or isinstance(stage, other.precedes))
        ]
        for name, stage in stages.items()
    }
    try:
        TopologicalSorter(inputs).prepare()
    except CycleError as error:
        raise UsageError(f"These stages need each other's results: {' → '.join(error.args[1])}.") from None

    def upstream(name: str) -> set[str]:
        found, pending = set[str](), [name]
        while pending:
            new = set(inputs[pending.pop()]) - found
            found |= new
            pending += new
        return found

    filters = [name for name, stage in stages.items() if isinstance(stage, Filter)]
    for name in (name for name, stage in stages.items() if stage.is_costly):
        for other in filters:
            if other not in (name, *inputs[name]) and name not in upstream(other):
                inputs[name].append(other)
    return inputs


class Group(NamedTuple):
    """Stages that run as one task: a single one, or those that share a pass of the decoder."""

    stages: tuple[Stage, ...]

    @property
    def name(self) -> str:
        return "+".join(stage.name for stage in self.stages)


def groups(steps: dict[str, Step]) -> list[Group]:
    """A frame or image stage joins the pass of its inputs, unless that would hold up CPU work behind a GPU."""
    passes: dict[str, tuple[int, bool]] = {}
    members: dict[object, list[Stage]] = {}
    for name, step in steps.items():
        stage, own = step.stage, (0, bool(step.stage.resources.gpus))
        for other in step.inputs:
            depth, on_gpu = passes[other]
            can_share = isinstance(stage, ImageStage) and isinstance(steps[other].stage, ImageStage)
            can_share = can_share and not (stage.is_costly and isinstance(steps[other].stage, Filter))
            if can_share and (on_gpu or not stage.resources.gpus):
                own = max(own, (depth, on_gpu))
            else:
                own = max(own, (depth + 1, bool(stage.resources.gpus)))
        passes[name] = own
        members.setdefault(own if isinstance(stage, FrameStage | ImageStage) else name, []).append(stage)
    return [Group(tuple(stages)) for stages in members.values()]
