"""Takes one video through its pipeline. This runs in the driver, which sees only names; workers use the cache."""

import contextvars
import queue
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from wildnav_data.pipeline.executor import SETUP_FACTOR, Executor, Resources, Status, Task
from wildnav_data.pipeline.graph import Group, groups, own_fingerprint
from wildnav_data.pipeline.job import Job
from wildnav_data.pipeline.order import Order
from wildnav_data.pipeline.scan import scan
from wildnav_data.pipeline.stage import Filter, Footage, FrameStage, ImageStage, Reader, Stage
from wildnav_data.pipeline.worker import SetupFailed, Stopwatch, Timing, load_once
from wildnav_data.video.clips import Clip
from wildnav_format.errors import SourceError, UsageError

if TYPE_CHECKING:
    from wildnav_data.teacher.client import Client

T = TypeVar("T")
S = TypeVar("S", bound=Stage)

SCAN_WEIGHT = 10
"""In progress bars, a pass of the decoder counts as this many other tasks."""


class Progress(NamedTuple):
    """Of one stage of one video. It is reported when the stage begins, after each of its tasks, and if it fails."""

    stage: str
    done: int
    total: int
    timing: Timing
    share: float
    """Of all the video's work."""
    error: Exception | None = None


OnProgress = Callable[[Progress], object]


@dataclass(slots=True)
class Shared:
    """What all the videos of a run use."""

    executor: Executor
    status: Status
    jobs: Sequence[Job] = ()
    """Those that were known at the start."""
    teacher: "Client | None" = None
    order: Order = field(default_factory=Order)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    _prepared: set[str] = field(default_factory=set)
    _results: dict[str, Any] = field(default_factory=dict)
    _once: threading.Lock = field(default_factory=threading.Lock)

    def once(self, name: str, work: Callable[[], T]) -> T:
        """The first video to ask does the work, and the others wait for its result."""
        with self._once:
            if name not in self._results:
                self._results[name] = work()
            return self._results[name]

    def prepare(self, stages: Sequence[Stage]) -> None:
        """Gets the models ready that no earlier video needed. Whatever is missing is a UsageError."""
        new = list({stage.name: stage for stage in stages if stage.name not in self._prepared}.values())
        self.executor.reserve([stage.resources for stage in new])
        for stage in new:
            if stage.notice:
                self.status.note(stage.notice)
            if stage.resources.gpus and stage.settings.device == "auto" and "gpu" not in self._prepared:
                self._prepared.add("gpu")
                if note := self.executor.submit(Task("check_gpu", _check_gpu, stage.resources, SETUP_FACTOR)).result():
                    self.status.note(note)
            if type(stage).setup is not Stage.setup:
                task = Task(f"setup_{stage.name}", partial(_set_up, stage), stage.resources, SETUP_FACTOR)
                try:
                    with self.status.waiting(f"Loading the model of {stage.name} (the first time, a download)"):
                        self.executor.prepare(task)
                except SourceError as error:
                    raise UsageError(str(error)) from None
            self._prepared.add(stage.name)


class DriverStage(Stage):
    """Runs in the driver and is not cached, since it depends on the dataset, the run's other videos or the teacher."""

    scope = "video"

    def coordinate(self, run: "VideoRun") -> object:
        raise NotImplementedError


_Node = tuple[Group, Clip | None]


class VideoRun:
    """One attempt at a video. Each task starts as soon as its inputs are there."""

    def __init__(
        self,
        shared: Shared,
        footage: Footage,
        job: Job | None = None,
        on_progress: OnProgress = lambda _: None,
        step_aside: Callable[[], object] = lambda: None,
    ) -> None:
        """`step_aside` lets the next video start, once this one only waits."""
        self.shared, self.footage, self._job, self.step_aside = shared, footage, job, step_aside
        self.results: dict[str, Any] = {}
        """Of the driver's stages, by name."""
        self._on_progress, self._stopwatch = on_progress, Stopwatch()
        self._stage: Stage | None = None
        self._done: Counter[str] = Counter()
        self._totals: dict[str, int] = {}
        self._work_done, self._work = 0, 0

    @property
    def job(self) -> Job:
        assert self._job
        return self._job

    def run(self) -> Footage:
        """Returns the footage, with its length and its duplicates."""
        every = groups(self.footage.steps)
        if first := [group for group in every if isinstance(group.stages[0], Reader)]:
            self._run_nodes([(first[0], None)])
        nodes: list[_Node] = [
            (group, clip)
            for group in every
            if group not in first
            for clip in (self.footage.clips if group.stages[0].scope == "clip" else [None])
        ]
        self._work_done, self._work = 0, sum(_weight(group) for group, _ in nodes)
        self._run_nodes(nodes)
        return self.footage

    def submit(self, call: Callable[[], T], timeout_factor: float | None = None) -> Callable[[], T]:
        """For a driver's stage: starts work on a worker, under the stage's name. Returns what waits for its result."""
        stage = self._stage
        assert stage
        if timeout_factor is None:
            timeout_factor = stage.timeout_for(self.footage)
        task = Task(stage.name, partial(timed, stage.name, call), Resources(), timeout_factor, self._owner)
        future = self.shared.executor.submit(task)
        return lambda: self._result(future)

    def call(self, call: Callable[[], T], timeout_factor: float | None = None) -> T:
        return self.submit(call, timeout_factor)()

    def coordinate(self, stage: DriverStage, work: Callable[["VideoRun"], T]) -> T:
        """Does a stage's work in this thread."""
        self._stage, waited = stage, Stopwatch()
        try:
            # Waiting for the teacher is that stage's work; waiting for another video is not.
            with waited.timing(stage.name) if stage.asks_teacher else nullcontext():
                return work(self)
        finally:
            waited.add(stage.name, Timing(tasks=1))
            self._count(waited.timings)

    @property
    def _owner(self) -> str:
        return self.footage.video.video_id

    def _run_nodes(self, nodes: list[_Node]) -> None:
        self._totals |= Counter(stage.name for group, _ in nodes for stage in group.stages)
        blockers = self._blockers(nodes)
        dependents = defaultdict(list)
        for node, inputs in blockers.items():
            for other in inputs:
                dependents[other].append(node)
        ready = [node for node in nodes if not blockers[node]]
        running: dict[Future[Any], _Node] = {}
        finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        # A driver's stage may wait long, and the video's other stages go on meanwhile.
        with ThreadPoolExecutor(1) as driver:
            try:
                while ready or running:
                    for node in ready:
                        self._begin(node[0])
                        running[future := self._start(*node, driver)] = node
                        future.add_done_callback(finished.put)
                    node = running.pop(future := finished.get())
                    if info := self._result(future):
                        self.footage = replace(self.footage, known_info=info)
                    self._end(node[0])
                    for other in dependents[node]:
                        blockers[other].remove(node)
                    ready = [other for other in dependents[node] if not blockers[other]]
            except Exception as error:
                for stage in node[0].stages:
                    self._report(stage.name, error)
                # So that none writes to the cache after the failure was cleaned up.
                self.shared.executor.drop_waiting(list(running))
                for _ in running:
                    finished.get()
                raise

    def _start(self, group: Group, clip: Clip | None, driver: ThreadPoolExecutor) -> Future[Any]:
        stage = group.stages[0]
        if not isinstance(stage, DriverStage):
            return self.shared.executor.submit(self._task(group, clip))

        def coordinate() -> tuple[None, dict[str, Timing]]:
            self.results[stage.name] = self.coordinate(stage, stage.coordinate)
            return None, {}

        return driver.submit(contextvars.copy_context().run, coordinate)

    def _blockers(self, nodes: list[_Node]) -> dict[_Node, set[_Node]]:
        by_stage: dict[str, list[_Node]] = defaultdict(list)
        for node in nodes:
            for stage in node[0].stages:
                by_stage[stage.name].append(node)
        blockers, steps = {}, self.footage.steps
        for group, clip in nodes:
            found: set[_Node] = set()
            for stage in group.stages:
                awaited = (name for name, step in steps.items() if isinstance(stage, step.stage.waited_for_by))
                for name in (*steps[stage.name].inputs, *awaited):
                    others = by_stage[name]
                    # A filter's intervals are read as a whole.
                    if clip and others and others[0][1] and not isinstance(steps[name].stage, Filter):
                        others = _overlapping(others, clip) if stage.reads_overlap else [others[clip.index]]
                    found.update(other for other in others if other[0] != group)
            blockers[group, clip] = found
        return blockers

    def _task(self, group: Group, clip: Clip | None) -> Task[Any]:
        footage, stages = self.footage.at(clip), group.stages
        resources = Resources(max(s.resources.cpus for s in stages), max(s.resources.gpus for s in stages))
        timeout_factor = max(stage.timeout_for(footage) for stage in stages)
        return Task(group.name, partial(run_stages, stages, footage), resources, timeout_factor, self._owner)

    def _result(self, future: Future[tuple[T, dict[str, Timing]]]) -> T:
        value, timings = future.result()
        self._count(timings)
        return value

    def _count(self, timings: dict[str, Timing]) -> None:
        for name, timing in timings.items():
            self._stopwatch.add(name, timing)
            self.shared.stopwatch.add(name, timing)

    def _begin(self, group: Group) -> None:
        for stage in group.stages:
            if stage.name not in self._done:
                self._done[stage.name] = 0
                self._report(stage.name)

    def _end(self, group: Group) -> None:
        self._work_done += _weight(group)
        for stage in group.stages:
            self._done[stage.name] += 1
            self._report(stage.name)

    def _report(self, name: str, error: Exception | None = None) -> None:
        share = self._work_done / self._work if self._work else 0
        timing = replace(self._stopwatch.timings[name])
        self._on_progress(Progress(name, self._done[name], self._totals[name], timing, share, error))


def _weight(group: Group) -> int:
    return SCAN_WEIGHT if isinstance(group.stages[0], FrameStage | ImageStage) else 1


def _overlapping(nodes: list[_Node], clip: Clip) -> list[_Node]:
    reach = 2 + int((clip.read_end_s - clip.read_start_s) / (clip.end_s - clip.start_s))
    near = nodes[max(0, clip.index - reach) : clip.index + reach + 1]
    return [
        node for node in near if node[1] and node[1].start_s < clip.read_end_s and node[1].end_s > clip.read_start_s
    ]


# The rest runs in workers.


def run_stages(stages: Sequence[Stage], footage: Footage) -> tuple[Any, dict[str, Timing]]:
    """Caches the results that are missing. Returns the video's properties if a reader ran, and the timings."""
    stopwatch, missing = Stopwatch(), []
    for stage in stages:
        is_cached = footage.entry(type(stage)).is_whole()
        stopwatch.add(stage.name, Timing(tasks=1, cached=is_cached))
        if not is_cached:
            with stopwatch.timing(stage.name):
                missing.append(loaded(stage))
    if missing and isinstance(missing[0], FrameStage | ImageStage):
        scan(missing, footage, stopwatch)
    elif missing:
        (stage,) = missing
        with stage.running(stopwatch):
            result = stage.run(footage.seen_by(stage))
            result = stage.checked(result, footage) if stage.plugin else result
        with stopwatch.timing(stage.name):
            footage.entry(type(stage)).save(result)
    return stages[0].info(footage) if isinstance(stages[0], Reader) else None, dict(stopwatch.timings)


def loaded(stage: S) -> S:
    """The stage with its model, which this process loads once."""

    def load() -> S:
        try:
            stage.setup()
        except Exception as error:
            cause = error if isinstance(error, SourceError | UsageError) else f"{type(error).__name__}: {error}"
            raise SetupFailed(f"The model of the stage {stage.name} could not be loaded: {cause}") from None
        return stage

    if type(stage).setup is Stage.setup:
        return stage
    return load_once(
        stage.name, (own_fingerprint(stage), stage.settings.model_dump_json(), stage.settings.device), load
    )


def _set_up(stage: Stage) -> None:
    loaded(stage)


def _check_gpu() -> str | None:
    from wildnav_data.perceive.devices import driver_fault

    return (fault := driver_fault()) and f"{fault} Using the CPU, where the paper's models are very slow."


def timed(name: str, call: Callable[[], T]) -> tuple[T, dict[str, Timing]]:
    stopwatch = Stopwatch()
    with stopwatch.timing(name):
        value = call()
    return value, dict(stopwatch.timings)
