"""What workers are told about a video: where things are and what they are called, never the data."""

from dataclasses import dataclass, field
from typing import Literal

from wildnav_data.dataset.dataset import Dataset
from wildnav_data.io.paths import Location
from wildnav_data.perceive.detector import CONVERSION_VERSION, model_identity
from wildnav_data.pipeline.cache import Cache, Entry, fingerprint
from wildnav_data.screen.spans import Span
from wildnav_data.settings import Settings
from wildnav_data.video.clips import Clip, plan_clips
from wildnav_data.video.files import file_version
from wildnav_data.video.info import VideoInfo
from wildnav_format.dataset import tombstone_path
from wildnav_format.errors import SourceError
from wildnav_format.remote import FileVersion
from wildnav_format.schema import Video
from wildnav_format.vocabulary import LABEL_RULES_VERSION

Stage = Literal[
    "probe",
    "poses",
    "tracks",
    "sightings",
    "pictures",
    "vlm_screen",
    "solution",
    "glimpses",
    "keys",
    "inference",
    "calibration",
    "motion",
    "screen",
]

STAGE_VERSIONS: dict[Stage, int] = {
    "probe": 1,
    "poses": 1,
    "tracks": 1,
    "sightings": 1,
    "pictures": 1,
    "vlm_screen": 1,
    "solution": 1,
    "glimpses": 2,
    "keys": 1,
    "inference": 1,
    "calibration": 1,
    "motion": 1,
    "screen": 1,
}
"""Raise a stage's version whenever its code would give another result. The stages after it follow by themselves."""


def fingerprints(video: Video, settings: Settings, repeats: tuple[Span, ...] = ()) -> dict[Stage, str]:
    """Each stage's, from its version, its settings and its inputs' fingerprints."""
    made: dict[Stage, str] = {}

    def add(stage: Stage, inputs: list[Stage], *values: object) -> None:
        made[stage] = fingerprint(stage, STAGE_VERSIONS[stage], [made[name] for name in inputs], values)

    clips, perceive, reconstruct = settings.video, settings.perceive, settings.reconstruct
    detector = None
    if perceive.detect:
        detector = perceive.detector_inputs(), model_identity(perceive.model), CONVERSION_VERSION
    add("probe", [], video.video_id)
    add("tracks", ["probe"], clips.clip_s, clips.overlap_s, reconstruct.model_dump(exclude={"backend", "learned"}))
    add("sightings", ["probe"], clips.clip_s, clips.picture_px, reconstruct.rate_hz, detector)
    add("pictures", ["sightings"], clips.jpeg_quality, perceive.keep_faces)
    screened: list[Stage] = ["vlm_screen"] if settings.vlm_screen.enabled else []
    if screened:
        teacher = settings.teacher
        add("vlm_screen", ["pictures"], settings.vlm_screen, teacher.model, teacher.attempts, *repeats)
    moving = [category.name for category in perceive.vocabulary if category.moves]
    add("solution", ["tracks", "sightings"] if detector else ["tracks"], detector and moving)
    add("glimpses", ["solution"])
    add("keys", ["glimpses"])
    add("calibration", ["solution"], video.given_fov_deg)
    if video.given_poses:
        add("poses", ["probe"], video.given_poses)
    elif reconstruct.backend != "odometry":
        add(
            "inference", ["solution", *screened], reconstruct.backend, reconstruct.learned.identity(reconstruct.backend)
        )
    add("motion", [stage for stage in made if stage in ("calibration", "poses", "inference")])
    add("screen", ["motion", *screened], video.platform, video.given_camera_height_m, settings.screen)
    return made


def footage_id(video: Video, settings: Settings) -> str:
    """Stands for a video's frames and spans. While it stays the same, labels can be redone without the video."""
    made = fingerprints(video, settings)
    return fingerprint(made["screen"], made["pictures"], settings.perceive.vocabulary)


def build_id(video: Video, footage: str, settings: Settings) -> str:
    teacher = settings.teacher if settings.teacher.explain else None
    return fingerprint(video, footage, settings.episodes, LABEL_RULES_VERSION, teacher)


def pictures_prefix(video_id: str) -> str:
    """Of the names of its images in the cache, under any settings."""
    return f"stages/{video_id}/pictures-"


@dataclass(frozen=True, slots=True)
class Footage:
    """A video file on its way through the cached stages."""

    video: Video
    path: Location
    stamp: FileVersion
    settings: Settings
    cache: Cache
    poses_path: Location | None = None
    repeats: tuple[Span, ...] = field(default=(), kw_only=True)
    """Its duplicates, once they are known. They depend on the dataset, so they are no part of `footage_id`."""

    @property
    def backend(self) -> str:
        return "pose_file" if self.video.given_poses else self.settings.reconstruct.backend

    @property
    def needs_model(self) -> bool:
        return self.backend not in ("odometry", "pose_file")

    def entry(self, stage: Stage, clip: Clip | None = None) -> Entry:
        name = f"{stage}-{fingerprints(self.video, self.settings, self.repeats)[stage]}"
        return self.cache.entry(self.video.video_id, f"{name}/{clip.index}" if clip else name)

    def is_cached(self) -> bool:
        """Whether every stage that reads the file is done, so that a build can do without it."""
        if (info := self.entry("probe").find(VideoInfo)) is None:
            return False
        needed: dict[Stage, bool] = {
            "tracks": True,
            "pictures": True,
            "sightings": self.settings.perceive.detect,
            "inference": self.needs_model,
        }
        clips = plan_clips(info.duration_s, self.settings.video)
        return all(self.entry(stage, clip).is_whole() for stage in needed if needed[stage] for clip in clips)

    def dropped_intervals(self) -> list[Span]:
        """What the teacher screened out, and the duplicates that it was spared. No pose model looks at them."""
        return self.entry("vlm_screen").load(list[Span]) if self.settings.vlm_screen.enabled else []

    def check_unchanged(self) -> None:
        """Or the cache would hold one file's results under another's id."""
        if file_version(self.path) != self.stamp:
            raise SourceError("the file changed while it was being read; build it again once it is complete")


@dataclass(frozen=True, slots=True)
class Job:
    """One video to publish."""

    video: Video
    settings: Settings
    dataset: Dataset
    footage: Footage | None
    """None where the published frames and spans are good, and only the labels are made again."""
    reason: str
    cache: Cache

    @property
    def is_held(self) -> bool:
        return bool(self.dataset.precondition and self.dataset.precondition.is_held)

    def forget_if_removed(self) -> bool:
        """For a job that failed. If `wildnav remove` was the cause, what was cached since then must go too."""
        is_removed = self.dataset.store.is_file(tombstone_path(self.video.video_id))
        if is_removed:
            self.cache.forget(self.video.video_id)
        return is_removed
