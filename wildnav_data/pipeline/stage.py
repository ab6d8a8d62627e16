"""What a stage declares, and a video as a stage sees it.

The command imports every stage for its declarations, so a stage imports heavy libraries only where it uses them.
"""

import reprlib
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, Self, TypeVar

import msgspec
import numpy as np

from wildnav_data.io.entry import Entry, fingerprint
from wildnav_data.io.paths import Location
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.executor import Resources
from wildnav_data.pipeline.plugins import import_plugin, source_digest
from wildnav_data.pipeline.worker import Stopwatch, gpu_lock
from wildnav_data.screen.spans import FILTERED, Span
from wildnav_data.settings import Settings, stage_options
from wildnav_data.stage_settings import StageSettings
from wildnav_data.video.clips import Clip, plan_clips
from wildnav_data.video.info import VideoInfo
from wildnav_format.errors import SourceError, StoreError
from wildnav_format.objects import Detection
from wildnav_format.remote import FileVersion
from wildnav_format.schema import Video

if TYPE_CHECKING:
    from wildnav_data.video.decode import Frame as VideoFrame

T = TypeVar("T")
S = TypeVar("S", bound="Stage")


class Stage:
    """One step from cached results to another. An instance may adapt its declarations to the settings."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it whenever the code, or the default of a setting that it reads, would give another result."""
    scope: ClassVar[Literal["clip", "video"]] = "clip"
    inputs: tuple[type["Stage"], ...] = ()
    """Each class stands for all the pipeline's stages of that class, which may be none."""
    precedes: tuple[type["Stage"], ...] = ()
    """Stages that get this one as an input without naming it."""
    waited_for_by: tuple[type["Stage"], ...] = ()
    """Stages that start only after this one, though their results do not depend on it."""
    reads_overlap: ClassVar[bool] = False
    """Whether it also reads the results of the neighbouring clips."""
    reads: tuple[str, ...] = ()
    """The settings that decide its result, as dotted names of values or sections."""
    Options: ClassVar[type[StageSettings]] = StageSettings
    """Its own settings, under `stages.NAME`."""
    resources = Resources()
    asks_teacher: ClassVar[bool] = False
    locks_gpu_itself: ClassVar[bool] = False
    """Several clips share a GPU's worker. Unless it calls `gpu_lock` itself, all of `run` holds that lock."""
    timeout_factor: float = 1
    reads_media: ClassVar[bool] = False
    """Whether it opens the video. A web video is downloaded again only for such stages."""
    finds_duplicates: ClassVar[bool] = False
    """Its result is `Footage.duplicates`, and is not cached."""
    notice: ClassVar[str] = ""
    """Shown once before it is used."""
    plugin: ClassVar[str | None] = None
    """The file or module of a user's stage."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.options: Any = stage_options(settings, self.name, self.Options)

    def applies(self, video: Video) -> bool:
        return True

    def depends_on(self, video: Video) -> object:
        """Whatever decides its result besides its inputs and settings."""

    def local_files(self) -> object:
        """The versions of the model files that it reads, if the settings name any."""

    def setup(self) -> None:
        """Loads a model, once in each worker process."""

    def run(self, footage: "Footage") -> object:
        """Returns its result for `footage.clip`, or for the video: plain values, dataclasses and arrays."""
        raise NotImplementedError

    def checked(self, result: object, footage: "Footage") -> object:
        """What is cached of the result of a user's `run`. Raises SourceError if it is wrong."""
        return result

    def converted(self, value: object, kind: type[T], expected: str) -> T:
        """What a user's code gave, in plain values of that type: arrays become lists."""
        try:
            packed = msgspec.msgpack.encode(list(value) if isinstance(value, Iterator) else value, enc_hook=_as_list)
            return msgspec.msgpack.decode(packed, type=kind)
        except (msgspec.ValidationError, NotImplementedError) as error:
            raise SourceError(
                f"the stage {self.name} gave {reprlib.repr(value)}, and must give {expected} ({error})"
            ) from None

    def timeout_for(self, footage: "Footage") -> float:
        """As a multiple of --timeout, which is meant for a minute of video."""
        if self.scope == "clip":
            return self.timeout_factor * max(1, (footage.clip.read_end_s - footage.clip.read_start_s) / 64)
        return self.timeout_factor * max(1, footage.info.duration_s / 600)

    @property
    def is_costly(self) -> bool:
        return bool(self.resources.gpus or self.asks_teacher)

    @contextmanager
    def running(self, stopwatch: Stopwatch) -> Iterator[None]:
        """Around its own code, in a worker."""
        takes_gpu = self.resources.gpus and not self.locks_gpu_itself
        try:
            with stopwatch.timing(self.name), gpu_lock() if takes_gpu else nullcontext():
                yield
        except Exception as error:
            if not self.plugin or isinstance(error, SourceError | StoreError):
                raise
            where = "".join(traceback.format_tb(error.__traceback__)[2:]).rstrip()
            raise SourceError(f"the stage {self.name} of {self.plugin} raised {error!r}\n{where}") from None

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("wildnav_data.")

    @classmethod
    def code_digests(cls) -> list[str]:
        """Of the files that define a user's stage and its own base classes. Users edit without raising `version`."""
        own = (kind for kind in cls.__mro__ if cls.plugin and issubclass(kind, Stage) and not kind.is_built_in())
        return [source_digest(kind.__module__) for kind in own]

    def __reduce__(self) -> tuple[Any, ...]:
        # Without its model, and so that a worker can find a class from a file that is not on its path.
        kind = type(self)
        return _unpickled, (self.plugin, kind.__module__, kind.__name__, self.code_digests(), self.settings)


def _unpickled(plugin: str | None, module: str, name: str, digests: list[str], settings: Settings) -> Stage:
    if plugin:
        import_plugin(plugin)
    kind = getattr(import_module(module), name)
    kind.plugin = plugin
    if kind.code_digests() != digests:  # or the new code's results would be cached as the old code's
        raise SourceError(f"the code of the stage {kind.name} changed during the run; run again")
    return kind(settings)


def _as_list(value: Any) -> object:
    if not hasattr(value, "tolist"):
        raise NotImplementedError(f"a {type(value).__name__} cannot be stored")
    return value.tolist()


class Reader(Stage):
    """A pipeline's first stage. It finds the length, from which the clips follow."""

    scope = "video"
    reads_media = True
    BYTES_PER_TIMEOUT = 1e9

    def info(self, footage: "Footage") -> VideoInfo:
        return footage.load(type(self), VideoInfo)

    def timeout_for(self, footage: "Footage") -> float:
        """Some containers must be read whole."""
        return self.timeout_factor + footage.media.size // self.BYTES_PER_TIMEOUT


class Frame(Protocol):
    @property
    def seconds(self) -> tuple[int, ...]:
        """The whole seconds that it stands for."""

    def rgb(self, long_side: int) -> np.ndarray: ...


class FrameSink(Protocol):
    def add(self, frame: Any) -> None: ...

    def result(self) -> object: ...


class FrameStage(Stage):
    """Sees every frame at the tracking rate, in one pass of the decoder with the other frame and image stages."""

    reads_media = True

    def start(self, footage: "Footage") -> FrameSink:
        raise NotImplementedError


class Image(NamedTuple):
    second: int
    rgb: np.ndarray
    """Not blurred, so it must never be stored."""
    results: dict[str, Any]
    """Of the image stages before this one, by name. A costly one has none for a second that was dropped."""
    before: "Image | None" = None
    after: "Image | None" = None
    """The images a second away, for a stage that `sees_neighbours`. Outside the clip they have only detections."""


class ImageStage(Stage):
    """Sees one image a second, in one pass of the decoder with the others. Its result is a value for each second."""

    reads_media = True
    value_type: ClassVar[Any] = Any
    batch_size = 1
    is_thread_safe: ClassVar[bool] = False
    """Otherwise it gets a clip's batches one at a time, and in order."""
    sees_neighbours = False

    def process(self, footage: "Footage", images: Sequence[Image]) -> Sequence[object]:
        raise NotImplementedError


class Detector(ImageStage):
    """Finds objects. Those of all detectors go into the labels, and their people and vehicles are anonymised."""

    value_type = list[Detection]

    def depends_on(self, video: Video) -> object:
        return [category.name for category in self.settings.perceive.vocabulary]

    def detect(self, images: Sequence[np.ndarray]) -> Sequence[list[Detection]]:
        raise NotImplementedError

    def process(self, footage: "Footage", images: Sequence[Image]) -> Sequence[object]:
        expected = "a list of Detection for each image"
        found = self.converted(self.detect([image.rgb for image in images]), list[list[Detection]], expected)
        if len(found) != len(images):
            raise SourceError(f"the stage {self.name} gave {len(found)} lists for {len(images)} images, not {expected}")
        known = {category.name for category in self.settings.perceive.vocabulary}
        for one in (one for detections in found for one in detections):
            if one.category not in known:
                raise SourceError(f"the stage {self.name} found a '{one.category}', which perceive.vocabulary lacks")
            left, top, right, bottom = one.box
            if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1 and 0 <= one.score <= 1):
                raise SourceError(
                    f"the stage {self.name} gave {one}; a score and a box's left, top, right and bottom lie in 0 to 1"
                )
        return found


class Filter(Stage):
    """Drops intervals: `run` returns Spans. Costly stages wait for it and skip them, unless it needs their results."""

    def checked(self, result: object, footage: "Footage") -> object:
        spans = self.converted(result, list[Span], "a list of self.span(...)")
        start_s, end_s = footage.interval_s
        for span in spans:
            if not (span.start_s < span.end_s and span.start_s <= end_s and span.end_s >= start_s):
                raise SourceError(
                    f"the stage {self.name} gave a span from {span.start_s:g} to {span.end_s:g} s, which is empty or "
                    f"outside {footage.interval_text}"
                )
        return spans

    def dropped(self, footage: "Footage") -> list[Span]:
        if self.finds_duplicates:
            return list(footage.duplicates)
        return [span for spans in footage.load_all(type(self), list[Span]) for span in spans]

    def span(self, start_s: float, end_s: float, reason: str) -> Span:
        return Span(start_s, end_s, FILTERED, f"{self.name}: {reason}")


class ImageFilter(ImageStage, Filter):
    """Drops the seconds whose image it rejects."""

    value_type = str | None

    def reject(self, rgb: np.ndarray) -> str | None:
        """The reason, or None to keep it."""
        raise NotImplementedError

    def process(self, footage: "Footage", images: Sequence[Image]) -> Sequence[object]:
        reasons = (self.reject(image.rgb) for image in images)
        return [self.converted(reason, str, "a reason in words, or None") if reason else None for reason in reasons]

    def dropped(self, footage: "Footage") -> list[Span]:
        spans: list[Span] = []
        end_s = footage.info.duration_s
        for reasons in footage.load_all(type(self), dict[int, str | None]):
            for t, reason in reasons.items():
                if reason:
                    span = self.span(max(t - 0.5, 0), t + 0.5 if t + 1 < end_s else end_s, reason)
                    if spans and (spans[-1].end_s, spans[-1].detail) == (span.start_s, span.detail):
                        span = replace(span, start_s=spans.pop().start_s)
                    spans.append(span)
        return spans


class Step(NamedTuple):
    """A stage in its place in a pipeline."""

    stage: Stage
    inputs: tuple[str, ...]
    upstream: frozenset[str]
    """Its inputs, theirs, and so on."""
    fingerprint: str
    follows_duplicates: bool
    """Whether its result depends on the duplicates, which depend on the dataset and so have no fingerprint."""


class Media(Protocol):
    """Where the frames come from: a video file, a robot log or the renderer."""

    @property
    def paths(self) -> tuple[Location, ...]: ...

    @property
    def size(self) -> int: ...

    @property
    def identity(self) -> object:
        """What decides its frames besides the video id."""

    def clips(self, duration_s: float, settings: Settings) -> list[Clip]: ...

    def frames(self, footage: "Footage", threads: int) -> Iterator[Frame]:
        """Those of `footage.clip`, with its overlap."""

    def check_unchanged(self) -> None:
        """Or the cache would hold one file's results under another's id."""


NO_FILE = FileVersion(0, 0, "")


@dataclass(frozen=True, slots=True)
class VideoFile:
    path: Location
    version: FileVersion
    """NO_FILE where the file is not at hand, as the cache or the dataset has all that is needed."""
    poses_path: Location | None = None
    later_chapters: tuple["VideoFile", ...] = ()
    gpx_path: Location | None = None
    identity = None

    @property
    def files(self) -> tuple[Location, ...]:
        """Its chapters in order, or its one file or folder of images."""
        return self.path, *(chapter.path for chapter in self.later_chapters)

    @property
    def paths(self) -> tuple[Location, ...]:
        return (*self.files, *filter(None, (self.poses_path, self.gpx_path)))

    @property
    def size(self) -> int:
        return self.version.size + sum(chapter.size for chapter in self.later_chapters)

    def clips(self, duration_s: float, settings: Settings) -> list[Clip]:
        return plan_clips(duration_s, settings.video)

    def frames(self, footage: "Footage", threads: int) -> Iterator[Frame]:
        clip, rate_hz = footage.clip, footage.settings.reconstruct.rate_hz
        return self.decode(footage.info, clip.read_start_s, clip.read_end_s, rate_hz, threads)

    def decode(
        self, info: VideoInfo, start_s: float, end_s: float, rate_hz: float, threads: int = 1
    ) -> Iterator["VideoFrame"]:
        from wildnav_data.video.decode import decode

        return decode(self.path, info, start_s, end_s, rate_hz, threads, self.files[1:])

    def check_unchanged(self) -> None:
        from wildnav_data.video.files import file_version

        if any(file_version(file.path) != file.version for file in (self, *self.later_chapters)):
            raise SourceError("the file changed while it was being read; build it again once it is complete")


@dataclass(frozen=True, slots=True)
class Footage:
    """A video on its way through a pipeline. It goes to workers, so it holds names and never data."""

    video: Video
    media: Media
    settings: Settings
    cache: Cache
    steps: dict[str, Step] = field(repr=False)
    """In order. A running stage sees only what is upstream."""
    duplicates: tuple[Span, ...] = ()
    known_info: VideoInfo | None = None
    current_clip: Clip | None = None

    @property
    def info(self) -> VideoInfo:
        assert self.known_info, "the first stage has not run"
        return self.known_info

    @property
    def clip(self) -> Clip:
        assert self.current_clip, "a stage of the whole video has no clip; `load_all` gives every clip's result"
        return self.current_clip

    @property
    def clips(self) -> list[Clip]:
        return self.media.clips(self.info.duration_s, self.settings)

    @property
    def interval_s(self) -> tuple[float, float]:
        """What the running stage answers for: its clip, or the video."""
        return (clip.start_s, clip.end_s) if (clip := self.current_clip) else (0, self.info.duration_s)

    @property
    def interval_text(self) -> str:
        """For a message about a time that lies outside."""
        start_s, end_s = self.interval_s
        advice = ', and a stage that answers for all of it needs scope = "video"' if self.current_clip else ""
        what = "its clip" if self.current_clip else "the video"
        return f"{what} ({start_s:g} to {end_s:g} s); times are seconds from the video's start{advice}"

    @property
    def file(self) -> VideoFile:
        assert isinstance(self.media, VideoFile)
        return self.media

    def at(self, clip: Clip | None) -> Self:
        return replace(self, current_clip=clip)

    def seen_by(self, stage: Stage) -> Self:
        visible = self.steps[stage.name].upstream
        return replace(self, steps={name: step for name, step in self.steps.items() if name in visible})

    def stages(self, kind: type[S]) -> list[S]:
        return [step.stage for step in self.steps.values() if isinstance(step.stage, kind)]

    def entry(self, kind: type[Stage], clip: Clip | None = None) -> Entry:
        """Where a stage's result is cached. A stage of clips defaults to the current one."""
        if not (stages := self.stages(kind)):
            raise LookupError(f"{kind.__name__} is not among the stage's inputs")
        stage = next((stage for stage in stages if type(stage) is kind), stages[0])
        step = self.steps[stage.name]
        key = step.fingerprint
        if step.follows_duplicates and self.duplicates:
            key = fingerprint(key, self.duplicates)
        suffix = f"/{(clip or self.clip).index}" if stage.scope == "clip" else ""
        return self.cache.entry(self.video.video_id, f"{stage.name}-{key}{suffix}")

    def margin_entry(self, kind: type[Stage]) -> Entry:
        """Where a detector's results for the seconds just outside the clip are cached."""
        entry = self.entry(kind)
        return Entry(entry.store, f"{entry.name}-margin")

    def load(self, kind: type[Stage], result_type: type[T]) -> T:
        return self.entry(kind).load(result_type)

    def load_all(self, kind: type[Stage], result_type: type[T]) -> Iterator[T]:
        """Clip by clip, or the one result of a stage whose scope is the video."""
        return (self.entry(kind, clip).load(result_type) for clip in (self.clips if kind.scope == "clip" else [None]))

    def dropped(self) -> list[Span]:
        """By the filters upstream. Where two overlap the later prevails, so the pipeline's first comes last."""
        return [span for stage in reversed(self.stages(Filter)) for span in stage.dropped(self)]
