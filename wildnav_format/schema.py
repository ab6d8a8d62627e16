"""The schemas of the tables, and the record of a video. Every file of a table has exactly its schema."""

import json
import re
import sys
from typing import Any

import msgspec
import pyarrow as pa

from wildnav_format.errors import UsageError
from wildnav_format.scene_tags import TAGS
from wildnav_format.vocabulary import Platform

FORMAT = "wildnav"
FORMAT_VERSION = 2
NO_CITY = "unknown"
METADATA_KEY = b"wildnav"
"""Under it, the Parquet metadata of a predictions or benchmark file holds JSON."""

Row = dict[str, Any]

_TEXT = pa.string()
_POINT = pa.list_(pa.float32())
_PATH = pa.list_(_POINT)
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", _TEXT)])
_SECONDS = pa.list_(pa.struct([("name", _TEXT), ("seconds", pa.float64())]))
_OBJECTS = pa.list_(
    pa.struct(
        [
            ("category", _TEXT),
            ("score", pa.float64()),
            ("box", pa.list_(pa.float64())),
            ("x_m", pa.float64()),
            ("y_m", pa.float64()),
            ("distance_m", pa.float64()),
            ("position", _TEXT),
            ("depth", _TEXT),
        ]
    )
)
_PERCEIVED = pa.struct([("category", _TEXT), ("position", _TEXT), ("depth", _TEXT), ("distance_m", pa.float64())])
_TRACK = {
    "track_id": pa.int32(),  # one object's, through its video
    # Over the ground, along the axes of the object's x_m and y_m.
    "velocity_x_mps": pa.float64(),
    "velocity_y_mps": pa.float64(),
    "velocity_error_mps": pa.float64(),
}
_TAGS = dict.fromkeys(TAGS, _TEXT)
_FILES = pa.list_(
    pa.struct({"path": _TEXT, "rows": pa.int64(), "bytes": pa.int64(), "sha256": _TEXT, "migrated_from": _TEXT})
)
_TIME = pa.timestamp("ms", "UTC")


def _texts(*names: str) -> pa.StructType:
    return pa.struct([(name, _TEXT) for name in names])


def _table(**columns: pa.DataType) -> pa.Schema:
    # This is how Hugging Face `datasets` learns that a column holds images.
    images = {name: {"_type": "Image"} for name, kind in columns.items() if kind == _IMAGE}
    metadata = {"huggingface": json.dumps({"info": {"features": images}})} if images else None
    return pa.schema({"video_id": _TEXT, "city": _TEXT} | columns, metadata)


EPISODES = _table(
    episode_id=_TEXT,
    source=_TEXT,
    country=_TEXT,
    t=pa.int32(),
    split=_TEXT,
    platform=_TEXT,
    history=_PATH,
    future=_PATH,
    goal=_POINT,
    goal_horizon_s=pa.int32(),
    route=_PATH,
    arrived=pa.bool_(),
    meta_action=_TEXT,
    scenarios=pa.list_(_TEXT),
    objects=_OBJECTS,
    rationale=pa.struct(
        {
            "perception": pa.list_(_PERCEIVED),
            "analysis": _texts(
                "scene_evolution", "goal_location", "traversable_space", "interaction_rules", "collision_risk"
            ),
            "planning": _texts("text", "meta_action", "end_side", "end_distance"),
        }
    ),
    rationale_text=_TEXT,
    rationale_source=_TEXT,
    rationale_failure=_TEXT,
    rationale_question_id=_TEXT,
    rationale_attempts=pa.int32(),
    pose_confidence=pa.float64(),
    scale_source=_TEXT,
    expected_error_m=pa.float64(),
    **_TAGS,
    object_tracks=pa.list_(pa.struct(_TRACK)),  # one for each of `objects`
)

FRAMES = _table(
    t=pa.int32(),
    image=_IMAGE,
    x=pa.float64(),
    y=pa.float64(),
    yaw=pa.float64(),
    segment=pa.int32(),
    pose_confidence=pa.float64(),
    scale_source=_TEXT,
    objects=_OBJECTS,
    width_px=pa.int32(),
    height_px=pa.int32(),
    focal_px=pa.float64(),
    distortion=pa.float64(),
    center_x_px=pa.float64(),
    center_y_px=pa.float64(),
    camera_height_m=pa.float64(),
    pitch_rad=pa.float64(),
    roll_rad=pa.float64(),
)

SPANS = _table(source=_TEXT, start_s=pa.float64(), end_s=pa.float64(), verdict=_TEXT, detail=_TEXT, thumbnail=_IMAGE)

VIDEOS = _table(
    source=_TEXT,
    country=_TEXT,
    url=_TEXT,
    license=_TEXT,
    platform=_TEXT,
    given_fov_deg=pa.float64(),
    given_camera_height_m=pa.float64(),
    given_split=_TEXT,
    given_poses=pa.struct(
        {"content_id": _TEXT, "rate_hz": pa.float64(), "offset_s": pa.float64(), "metric": pa.bool_()}
    ),
    width_px=pa.int32(),
    height_px=pa.int32(),
    fps=pa.float64(),
    duration_s=pa.float64(),
    fov_deg=pa.float64(),
    camera_height_m=pa.float64(),
    median_speed_mps=pa.float64(),
    seconds_by_verdict=_SECONDS,
    seconds_by_scale_source=_SECONDS,
    backends=_texts("detect", "reconstruct", "screen", "explain", "scene"),
    footage_id=_TEXT,
    rejected_rationales=pa.int32(),
    teacher_outcomes=pa.list_(pa.struct([("name", _TEXT), ("episodes", pa.int32())])),
    settings=_TEXT,
    label_rules_version=pa.int32(),
    build_id=_TEXT,
    files=_FILES,
    given_gpx=_TEXT,
    given_image_rate_hz=pa.float64(),
    chapters=pa.list_(_texts("content_id", "source")),
    time_scale=pa.float64(),
    format_version=pa.int32(),
    stage_versions=pa.list_(pa.struct([("name", _TEXT), ("version", pa.int32())])),
    blurring_version=pa.int32(),
)

SCENE_EMBEDDINGS = _table(t=pa.int32(), model=_TEXT, embedding=pa.list_(pa.float32()), **_TAGS)

OBJECT_TRACKS = _table(t=pa.int32(), object_index=pa.int32(), **_TRACK)
"""A row is one of the `objects` of the frame at `t`."""

EXCLUSIONS = _table(
    scope=_TEXT,  # video, interval or episode
    episode_id=_TEXT,
    start_s=pa.float64(),
    end_s=pa.float64(),
    reason=_TEXT,
    excluded_at=_TIME,
    undo_files=_FILES,
)
"""Reserved. A row is one decision. The rows that it took out lie in `undo_files`, outside the tables' folders."""

SNAPSHOT = _table(snapshot=_TEXT, taken_at=_TIME, build_id=_TEXT, files=_FILES, amendment=_TEXT, amended_at=_TIME)
"""Reserved, for `snapshots/NAME.parquet`, with dataset.json under METADATA_KEY.

A row is a video, whose `files` include its record. `amendment` says how a takedown or a stricter blurring changed it.
"""

TABLES = {
    "episodes": EPISODES,
    "frames": FRAMES,
    "spans": SPANS,
    "videos": VIDEOS,
    "scene_embeddings": SCENE_EMBEDDINGS,
    "object_tracks": OBJECT_TRACKS,
    "exclusions": EXCLUSIONS,
}
"""Each has a folder, with a file for each video that has rows in it."""
CUSTOM_TABLES = "tables"
"""The folder of the tables that users' stages add."""
CUSTOM_NAME = r"[a-z][a-z0-9_]{0,63}"


def custom_table(name: str) -> str:
    """The full name of a table that a user's stage adds, `tables/NAME`, which is also its folder."""
    if not re.fullmatch(CUSTOM_NAME, name) or name in TABLES:
        raise UsageError(
            f"'{name}' cannot name a table. Use up to 64 lower-case letters, digits and underscores, beginning with a "
            f"letter, and none of {', '.join(TABLES)}."
        )
    return f"{CUSTOM_TABLES}/{name}"


def table_of(path: str) -> str:
    """The table that a file belongs to: one of TABLES, or `tables/NAME`."""
    first, second, *_ = path.split("/")
    return f"{first}/{second}" if first == CUSTOM_TABLES else first


class Seconds(msgspec.Struct, frozen=True):
    name: str
    seconds: float


FIRST_ATTEMPT, RETRY = "first_attempt", "retry"


class TeacherOutcome(msgspec.Struct, frozen=True):
    name: str
    """The attempt at which a rationale was accepted, or else the first check that its last attempt failed."""
    episodes: int


class TableFile(msgspec.Struct, frozen=True):
    path: str
    rows: int
    bytes: int
    sha256: str
    migrated_from: str | None = None
    """The SHA-256 under which these rows were published in format 1."""

    @property
    def table(self) -> str:
        return table_of(self.path)


class PoseFile(msgspec.Struct, frozen=True):
    content_id: str
    rate_hz: float | None
    offset_s: float
    metric: bool


class Chapter(msgspec.Struct, frozen=True):
    content_id: str
    source: str


class StageVersion(msgspec.Struct, frozen=True):
    name: str
    version: int


class Video(msgspec.Struct, frozen=True, kw_only=True):
    """What the user said about a video."""

    video_id: str
    source: str
    city: str = NO_CITY
    country: str | None = None
    url: str | None = None
    license: str | None = None
    platform: Platform = "walk"
    given_fov_deg: float | None = None
    given_camera_height_m: float | None = None
    given_split: str | None = None
    given_poses: PoseFile | None = None
    given_gpx: str | None = None
    """The content id of the GPX file beside it."""
    given_image_rate_hz: float | None = None
    chapters: tuple[Chapter, ...] = ()
    """The files that follow the first."""


class MeasuredVideo(Video, frozen=True, kw_only=True):
    """The same, with what its footage showed. Relabelling leaves this part as it is."""

    width_px: int
    height_px: int
    fps: float
    duration_s: float
    fov_deg: float | None
    camera_height_m: float | None
    median_speed_mps: float | None
    seconds_by_verdict: list[Seconds]
    seconds_by_scale_source: list[Seconds]
    backends: dict[str, str | None]
    footage_id: str
    time_scale: float = 1.0
    """Real seconds for each second of the file."""
    stage_versions: tuple[StageVersion, ...] | None = None
    """Of all the stages of the wildnav that made its frames. None if they were made in format 1."""
    blurring_version: int | None = None
    """None if its faces were kept."""


class VideoRecord(MeasuredVideo, frozen=True, kw_only=True):
    """A row of the videos table."""

    rejected_rationales: int
    teacher_outcomes: list[TeacherOutcome]
    settings: str
    label_rules_version: int
    build_id: str
    files: list[TableFile]
    """Its files in the other tables, in the order in which they are published."""
    format_version: int = 1
    """Of those files."""

    def __post_init__(self) -> None:
        # Thousands of records carry the same text.
        msgspec.structs.force_setattr(self, "settings", sys.intern(self.settings))

    @property
    def episodes_by_split(self) -> dict[str, int]:
        return {file.path.split("/")[1]: file.rows for file in self.files if file.path.startswith("episodes/")}
