"""The pipelines, as lists of stages. The order in which they run follows from each one's inputs."""

import functools
import inspect
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from wildnav_data.io.entry import fingerprint
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.executor import Resources
from wildnav_data.pipeline.graph import option_values, resolve
from wildnav_data.pipeline.plugins import ENTRY_POINT_GROUP, import_plugin, installed_plugins
from wildnav_data.pipeline.runner import DriverStage
from wildnav_data.pipeline.stage import Footage, ImageStage, Media, Stage, Step
from wildnav_data.settings import Layer, Settings, resolve_settings, stored_layer
from wildnav_data.stage_settings import StageSettings
from wildnav_data.stages.annotate import Annotator
from wildnav_data.stages.anonymize import Anonymize
from wildnav_data.stages.calibrate import Calibrate
from wildnav_data.stages.deduplicate import Deduplicate, HashThumbnails, MakeThumbnails
from wildnav_data.stages.detect import Detect
from wildnav_data.stages.explain import Explain
from wildnav_data.stages.motion import EstimateMotion
from wildnav_data.stages.odometry import Odometry, RoughOdometry
from wildnav_data.stages.prefilter import Prefilter
from wildnav_data.stages.probe import Probe
from wildnav_data.stages.publish import Publish
from wildnav_data.stages.read_gps import ReadGps
from wildnav_data.stages.read_poses import ReadPoses
from wildnav_data.stages.reconstruct import Reconstruct
from wildnav_data.stages.recordings import (
    DeduplicateRecordings,
    HashImages,
    ReadRecording,
    RecordingMedia,
    ScreenRecording,
    TrueBoxes,
)
from wildnav_data.stages.scene import DescribeScene
from wildnav_data.stages.screen import Screen
from wildnav_data.stages.track import Track
from wildnav_data.stages.vlm_screen import VlmScreen
from wildnav_format.errors import UsageError
from wildnav_format.schema import StageVersion, Video, VideoRecord, custom_table

Pipeline = tuple[Any, ...]
"""Of Stage classes."""

VIDEO: Pipeline = (
    Probe,
    ReadPoses,
    ReadGps,
    Track,
    RoughOdometry,
    MakeThumbnails,
    HashThumbnails,
    Deduplicate,
    Prefilter,
    Detect,
    Anonymize,
    DescribeScene,
    Odometry,
    VlmScreen,
    Reconstruct,
    Calibrate,
    EstimateMotion,
    Screen,
    Explain,
    Publish,
)
ROBOT_LOG: Pipeline = (ReadRecording, HashImages, DeduplicateRecordings, Detect, Anonymize, ScreenRecording, Publish)
RENDERED_WALK: Pipeline = (ReadRecording, TrueBoxes, Anonymize, ScreenRecording, Publish)
RELABEL: Pipeline = (Explain, Publish)


def new_footage(video: Video, media: Media, settings: Settings, cache: Cache, pipeline: Pipeline = ()) -> Footage:
    """On the pipeline for its kind of source, unless one is given."""
    if not pipeline:
        pipeline = VIDEO if not isinstance(media, RecordingMedia) else ROBOT_LOG if media.paths else RENDERED_WALK
    return Footage(video, media, settings, cache, _steps(pipeline, _anonymous(video), _Same(settings), media.identity))


def without_dataset(footage: Footage, *wanted: type[Stage]) -> Footage:
    """With only the stages that lead to those wanted, and none that needs a dataset or the teacher."""
    pipeline = tuple(kind for kind in VIDEO if not issubclass(kind, DriverStage))
    steps = _steps(pipeline, _anonymous(footage.video), _Same(footage.settings), None)
    names = {each for kind in wanted for each in (kind.name, *steps[kind.name].upstream)}
    steps = {name: step for name, step in steps.items() if name in names}
    return Footage(footage.video, footage.media, footage.settings, footage.cache, steps)


def footage_id(video: Video, settings: Settings) -> str:
    """Stands for a video's frames and spans. While it stays the same, labels can be redone without the video."""
    return fingerprint(video.video_id, _result_fingerprint(_anonymous(video), _Same(settings)))


def has_current_footage(record: VideoRecord, video: Video, settings: Settings) -> bool:
    """Whether the user asks for the frames and spans that were asked for then. An upgrade does not change that."""
    if record.stage_versions == stage_versions():
        return record.footage_id == footage_id(video, settings)
    # Ids of two versions do not compare, so this version gives one to what the record says that it was made with.
    built = _recorded_settings(record.settings, _Same(settings))
    return built.stages == settings.stages and footage_id(record, built) == footage_id(video, settings)


def has_old_footage(record: VideoRecord, settings: Settings) -> bool:
    """Whether another version of wildnav made its frames and spans, and this one might make others."""
    return record.stage_versions != stage_versions() and record.footage_id != footage_id(record, settings)


def stage_versions() -> tuple[StageVersion, ...]:
    versions = {kind.name: kind.version for kind in (*VIDEO, *ROBOT_LOG, *RENDERED_WALK)}
    return tuple(StageVersion(*pair) for pair in sorted(versions.items()))


def checked_settings(*asked: Layer, inherited: Sequence[Layer] = ()) -> Settings:
    """Resolves the settings, finds the user's stages, and gives their options in full, as a dataset records them."""
    settings = resolve_settings(*inherited, *asked)
    if not (own := _users_stages(settings)):
        return settings
    options = {}
    for kind in own:
        _check_declarations(kind, own)
        # A dataset may have recorded an option that the stage has since lost.
        named = (layer["stages"].get(kind.name) for layer in asked if isinstance(layer.get("stages"), dict))
        wanted = set(kind.Options.model_fields).union(*(each for each in named if isinstance(each, dict)))
        values = {name: value for name, value in settings.stages[kind.name].items() if name in wanted}
        try:
            options[kind.name] = option_values(kind(settings.model_copy(update={"stages": {kind.name: values}})))
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(
                f"The stage {kind.name} of {kind.plugin} cannot be created ({type(error).__name__}: {error}). It needs "
                "no `__init__`: load a model in `setup`."
            ) from None
    settings = settings.model_copy(update={"stages": options})
    resolve((*VIDEO, *own), Video(video_id="", source=""), settings)  # refuses stages that need each other
    return settings


def _users_stages(settings: Settings) -> Pipeline:
    if not settings.stages:
        return ()
    installed = installed_plugins()
    found: dict[str, type[Stage]] = {}
    for plugin in [*(installed[name] for name in settings.stages if name in installed), *settings.plugins]:
        for _, kind in inspect.getmembers(import_plugin(plugin), inspect.isclass):
            if issubclass(kind, Stage) and "name" in vars(kind) and not kind.is_built_in():
                if (other := found.setdefault(kind.name, kind)) is not kind and kind.name in settings.stages:
                    raise UsageError(
                        f"Two stages are called {kind.name}: {other.__name__} of {other.plugin}, and {kind.__name__} "
                        f"of {plugin}. Rename one, or leave one out."
                    )
                kind.plugin = plugin
                kind.code_digests()  # now, while the files are what was imported
    for name in settings.stages:
        if name in {kind.name for kind in (*VIDEO, *ROBOT_LOG, *RENDERED_WALK)}:
            raise UsageError(f"`stages` is for your own, and {name} is one of wildnav's. Give yours another name.")
        if name not in found:
            known = ", ".join(sorted({*found, *installed})) or "none"
            raise UsageError(
                f"No stage is called {name} (known: {known}). List its file under `plugins` in --config, or install "
                f"the package that has it as a `{ENTRY_POINT_GROUP}` entry point, which `import` and `simulate` "
                f"need. `{name}: false` under `stages` turns it off."
            )
        custom_table(name)  # it becomes a folder's name
    return tuple(found[name] for name in sorted(settings.stages))


def _check_declarations(kind: type[Stage], turned_on: Pipeline) -> None:
    def require(holds: object, rule: str) -> None:
        if not holds:
            raise UsageError(f"The stage {kind.name} of {kind.plugin} {rule}. See docs/add-a-stage.md.")

    def is_subclass(value: object, base: type) -> bool:
        return isinstance(value, type) and issubclass(value, base)

    require(not issubclass(kind, Screen | Anonymize), "must be a filter, a detector or an annotator")
    require(is_subclass(kind.Options, StageSettings), "needs `Options` to be a subclass of StageSettings")
    require(isinstance(kind.resources, Resources), "needs `resources` to be a Resources(...)")
    require(kind.scope in ("clip", "video"), 'needs `scope` to be "clip" or "video"')
    are_classes = isinstance(kind.inputs, tuple) and all(is_subclass(each, Stage) for each in kind.inputs)
    require(are_classes, "needs `inputs` to be a tuple of stages' classes, such as (Screen,)")
    for other in kind.inputs:
        is_there = other.is_built_in() or any(issubclass(each, other) for each in turned_on)
        require(is_there, f"reads {other.__name__}, which `stages` must list too")
    if issubclass(kind, ImageStage):
        require(kind.scope == "clip", "sees images, and so has no `scope` but the clip")
        require(isinstance(kind.batch_size, int) and kind.batch_size > 0, "needs a `batch_size` of 1 or more")
    if issubclass(kind, Annotator):
        require(isinstance(getattr(kind, "schema", None), pa.Schema), "adds a table, so it needs a pyarrow `schema`")
        require(not {"t", "video_id"} & set(kind.schema.names), "must leave `t` and `video_id` out of its `schema`")


@dataclass(frozen=True, slots=True, eq=False)
class _Same:
    """Lets all the videos of a run share their steps. The next run looks at the model files anew."""

    settings: Settings

    def __hash__(self) -> int:
        return id(self.settings)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.settings is self.settings


def _anonymous(video: Video) -> Video:
    """Without what no stage's result depends on."""
    labels = ("video_id", "source", "city", "country", "url", "license", "given_split")
    given = {name: getattr(video, name) for name in Video.__struct_fields__ if name not in labels}
    return Video(video_id="", source="", **given)


@functools.lru_cache(maxsize=64)
def _steps(pipeline: Pipeline, video: Video, same: _Same, media_identity: object) -> dict[str, Step]:
    own = _users_stages(same.settings) if pipeline is not RELABEL else ()
    return resolve((*pipeline, *own), video, same.settings, media_identity)


@functools.lru_cache(maxsize=64)
def _result_fingerprint(video: Video, same: _Same) -> str:
    steps = _steps(VIDEO, video, same, None).values()
    results = [
        step.fingerprint for step in steps if isinstance(step.stage, Screen | Anonymize | DescribeScene | Annotator)
    ]
    return fingerprint(sorted(results), same.settings.perceive.vocabulary)


@functools.lru_cache(maxsize=16)
def _recorded_settings(text: str, present: _Same) -> Settings:
    """A setting that did not exist then has its present value, so that turning a new stage off rebuilds nothing."""
    newer = present.settings.model_dump(exclude={"stages"}) | {"plugins": present.settings.plugins}
    return resolve_settings(newer, stored_layer(json.loads(text)))
