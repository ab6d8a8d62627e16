"""Check a dataset's tables against the format, one video at a time: schemas, hashes, and episodes against frames."""

import cmath
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from itertools import pairwise

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.dataset.card import card_is_current
from wildnav_data.dataset.commit import staged_ids
from wildnav_data.dataset.dataset import Dataset
from wildnav_format import format_1
from wildnav_format.dataset import table_path, video_id_of
from wildnav_format.description import Description
from wildnav_format.errors import UsageError
from wildnav_format.folder import size_and_sha256
from wildnav_format.objects import ObjectTrack
from wildnav_format.parquet import FRAMES_PER_GROUP, open_parquet, rows_of
from wildnav_format.scene_tags import TAGS, SceneTags
from wildnav_format.schema import FORMAT_VERSION, FRAMES, TABLES, Row, TableFile, VideoRecord, table_of
from wildnav_format.snapshot import missing_record
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS, META_ACTIONS, ROUTE_STEPS, SCENARIOS

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
TOLERANCE_M = 0.002
"""Labels are rounded to the millimetre."""


REQUIRED = {
    "episodes": [
        name for name in format_1.SCHEMAS["episodes"].names if not name.startswith(("rationale", "objects", "country"))
    ],
    "frames": [name for name in FRAMES.names if name != "objects"],
    "spans": ["city", "source", "start_s", "end_s", "verdict"],
    "videos": ["city", "source", "duration_s", "settings", "build_id"],
    "scene_embeddings": ["city", "t", "model", "embedding"],
    "object_tracks": ["city", "t", "object_index", "track_id"],
}
"""The columns that are never null."""

Episodes = dict[str, list[Row]]
"""By the split in whose folder they lie."""


@dataclass(slots=True)
class Findings:
    videos: int = 0
    episodes: int = 0
    faults: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """What an interrupted or partial run may leave. No reader is misled by it."""
    video_ids: set[str] = field(default_factory=set)
    """Every video that was checked, published or not."""
    schemas: dict[str, pa.Schema] = field(default_factory=dict)
    """Of the custom tables' files, by path."""

    def add(self, other: "Findings") -> None:
        self.videos += other.videos
        self.episodes += other.episodes
        self.faults += other.faults
        self.notices += other.notices
        self.schemas |= other.schemas


@dataclass(frozen=True, slots=True)
class VideoRows:
    """A published video's rows, without objects and frames' images."""

    record: VideoRecord
    frames: list[Row]
    spans: list[Row]
    episodes: Episodes
    is_well_formed: bool
    """Whether its episodes have the right shapes and agree with its frames."""


VideoCheck = Callable[[VideoRows], tuple[list[str], list[str]]]
"""A further check of one video. It returns faults and notices, each of which follows the video's name."""


class _Broken(Exception):
    """Completes a sentence that begins with a file's path."""


def verify_tables(dataset: Dataset, check_video: VideoCheck) -> Findings:
    staged: dict[str, dict[str, int]] = {video_id: {} for video_id in staged_ids(dataset)}
    files = staged | dataset.files_by_video()
    findings = Findings(video_ids=set(files))
    findings.faults += [f"{path} does not belong in a table's folder; move it out" for path in dataset.strays()]
    removed, description = dataset.removed_ids(), dataset.description()
    for video_id, paths in sorted(files.items()):
        own, earlier = _verify_video(dataset, description, check_video, video_id, list(paths)), None
        # A run may have been replacing its files. A true fault stays.
        while own.faults and own != earlier:
            own, earlier = (
                _verify_video(dataset, description, check_video, video_id, [*dataset.files_of(video_id)]),
                own,
            )
        if video_id in removed:
            findings.notices.append(f"{video_id} is only partly removed; run `wildnav remove` again")
        findings.add(own)
    findings.faults += _mixed_schemas(findings.schemas)
    is_old = description and description.format_version < FORMAT_VERSION  # its card is an older release's
    if not (findings.faults or is_old or card_is_current(dataset)):
        findings.notices.append("README.md is out of date; `wildnav build --out DATASET` rewrites it")
    return findings


def _verify_video(
    dataset: Dataset, description: Description | None, check_video: VideoCheck, video_id: str, paths: list[str]
) -> Findings:
    findings = Findings()
    rows: dict[str, list[Row]] = {}
    for path in sorted(paths):
        try:
            rows[path] = _read_sound_file(dataset, path, findings.schemas)
        except _Broken as fault:
            findings.faults.append(f"{path} {fault}")
    if findings.faults:
        return findings
    try:
        record = dataset.record(video_id)
    except UsageError as error:
        return Findings(faults=[str(error)])
    frames, spans = (rows.get(table_path(table, video_id), []) for table in ("frames", "spans"))
    episodes = {path.split("/")[1]: own for path, own in rows.items() if path.startswith("episodes/")}
    name = f"{record.source} ({video_id})" if record else video_id
    faults = [*_frame_and_episode_faults(frames, episodes)]
    embeddings = rows.get(table_path("scene_embeddings", video_id), [])
    # A first build that was killed while it wrote has published nothing, and so lacks nothing.
    if record is None and (rows or video_id in dataset.listed_ids()) and not dataset.is_changing(video_id):
        findings.faults.append(missing_record(video_id, bool(rows)))
    elif record is None:
        findings.notices.append(f"{video_id} is unfinished; run the same command again to complete it")
    else:
        further, notices = check_video(VideoRows(record, frames, spans, episodes, is_well_formed=not faults))
        faults += [*further, *_embedding_faults(record, frames, embeddings)]
        tracks = rows.get(table_path("object_tracks", video_id), [])
        labelled = [episode for own in episodes.values() for episode in own]
        faults += [*_track_faults(record, frames, tracks, labelled), *_tag_faults([*embeddings, *labelled])]
        faults += _changed_files(dataset, record, list(rows))
        if description and description.format_version != record.format_version:
            notices.append("is still in format 1; `wildnav build --out DATASET` migrates it")
        if description and description.label_rules_version != record.label_rules_version:
            notices.append("has the labels of another version of wildnav; `wildnav build --reprocess` renews them")
        findings.videos, findings.episodes = 1, sum(map(len, episodes.values()))
        if description and (old := description.old_values(record)):
            values = ", ".join(f"{setting}={value}" for setting, value in old.items())
            notices.append(f"is still on old values ({values}); build it again")
        findings.notices += [f"{name} {notice}" for notice in notices]
    findings.faults += [f"{name}: {fault}" for fault in faults]
    return findings


def _read_sound_file(dataset: Dataset, path: str, schemas: dict[str, pa.Schema]) -> list[Row]:
    """Checks a file and returns its rows. Of a custom table it returns none, and notes the schema instead."""
    table, video_id, rows = table_of(path), video_id_of(path), []
    try:
        with dataset.store.open(path) as file:
            parquet = open_parquet(file)
            if table not in TABLES:
                _check_custom_file(parquet, video_id)
                schemas[path] = parquet.schema_arrow
                return []
            _check_layout(parquet, table)
            for row in rows_of(parquet, without=None if table == "frames" else "objects"):
                if row["video_id"] != video_id:
                    raise _Broken("holds rows of another video")
                if table == "frames" and not _is_jpeg(row["image"]):
                    raise _Broken(f"has no whole JPEG at t={row['t']}")
                if missing := [name for name in REQUIRED.get(table, ()) if row[name] is None]:
                    raise _Broken(f"has a row without {missing[0]}")
                if table == "frames":
                    del row["image"]
                    row["object_count"] = len(row.pop("objects") or ())
                if table == "scene_embeddings":
                    row["embedding"] = np.array(row["embedding"], np.float32)
                rows.append(row)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise _Broken(f"cannot be read ({error}); copy it again, or delete it and build that video again") from None
    return rows


def _check_layout(parquet: pq.ParquetFile, table: str) -> None:
    found, wanted = parquet.schema_arrow, TABLES[table]
    is_known = found.equals(wanted) or found.equals(format_1.SCHEMAS[table])
    if not is_known or not (wanted.metadata or {}).items() <= (found.metadata or {}).items():
        raise _Broken(f"does not have the schema of {table}")
    if parquet.metadata.num_rows == 0:
        raise _Broken("has no rows")
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    if table == "frames" and any(group.num_rows > FRAMES_PER_GROUP for group in groups):
        raise _Broken(f"has more than {FRAMES_PER_GROUP} rows in a group")


def _check_custom_file(parquet: pq.ParquetFile, video_id: str) -> None:
    if "video_id" not in parquet.schema_arrow.names:
        raise _Broken("has no video_id column")
    if parquet.read(["video_id"], use_threads=False)[0].unique().to_pylist() != [video_id]:
        raise _Broken("holds rows of another video, or none")


def _mixed_schemas(schemas: dict[str, pa.Schema]) -> Iterator[str]:
    """Checks that all files of each custom table have one schema, without which Polars and `datasets` fail on it."""
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    for path, schema in schemas.items():
        tables[table_of(path)][path] = ", ".join(f"{column.name}: {column.type}" for column in schema)
    for table, columns in tables.items():
        ((usual, _),) = Counter(columns.values()).most_common(1)
        for path in (path for path, own in columns.items() if own != usual):
            yield (
                f"{path} has the columns ({columns[path]}), where other files of {table} have ({usual}); "
                "give the stage one fixed schema, and build the videos again"
            )


def _is_jpeg(image: Row | None) -> bool:
    data = (image or {}).get("bytes") or b""
    return data.startswith(JPEG_START) and data.endswith(JPEG_END)


def _is_unchanged(dataset: Dataset, file: TableFile) -> bool:
    try:
        return size_and_sha256(dataset.store, file.path) == (file.bytes, file.sha256) or dataset.is_migrated(file)
    except FileNotFoundError:  # a run has just deleted it
        return False


def _changed_files(dataset: Dataset, record: VideoRecord, paths: list[str]) -> Iterator[str]:
    for file in record.files:
        if file.path not in paths:
            yield f"{file.path} is missing; copy it again, or build the video again"
        elif not _is_unchanged(dataset, file):
            yield f"{file.path} has changed since it was published; copy it again, or delete it and build it again"
    for path in sorted(set(paths) - {file.path for file in record.files} - {table_path("videos", record.video_id)}):
        yield f"{path} was not published with it; move it out"


def _embedding_faults(record: VideoRecord, frames: list[Row], rows: list[Row]) -> Iterator[str]:
    seconds, vectors = [row["t"] for row in rows], [row["embedding"] for row in rows]
    if seconds != sorted({frame["t"] for frame in frames}.intersection(seconds)):
        yield "its scene embeddings are not of its frames, in order of t, each once"
    if any((row["city"], row["model"]) != (record.city, record.backends.get("scene")) for row in rows):
        yield "its scene embeddings do not all have its city and its scene model"
    if len(set(map(len, vectors))) > 1 or not all(abs(np.linalg.norm(each) - 1) < 0.01 for each in vectors):
        yield "its scene embeddings are not unit vectors of one size"


def _track_faults(record: VideoRecord, frames: list[Row], rows: list[Row], episodes: list[Row]) -> Iterator[str]:
    """A video that was built before objects were tracked has no rows."""
    objects = [(frame["t"], index) for frame in frames for index in range(frame["object_count"])]
    if rows and [(row["t"], row["object_index"]) for row in rows] != objects:
        yield "its object tracks are not one for each object of its frames, in order"
        return
    if any(row["city"] != record.city for row in rows):
        yield "its object tracks do not all have its city"
    if len({(row["t"], row["track_id"]) for row in rows}) < len(rows):
        yield "two objects of one frame have the same track_id"
    tracks_at: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        tracks_at[row["t"]].append({column.name: row[column.name] for column in fields(ObjectTrack)})
    if not all(_has_sound_velocity(row) for row in rows):
        yield "an object's velocity and its error are not all null or all finite, or the error is negative"
    elif wrong := [row["t"] for row in episodes if (row.get("object_tracks") or []) != tracks_at[row["t"]]]:
        yield f"the episode at t={wrong[0]} has object_tracks that are not those of its frame"


def _has_sound_velocity(track: Row) -> bool:
    values = [track[f"velocity_{part}_mps"] for part in ("x", "y", "error")]
    return values == [None] * 3 or (None not in values and math.isfinite(sum(values)) and values[-1] >= 0)


def _tag_faults(rows: list[Row]) -> Iterator[str]:
    for tags in {tuple(row.get(name) for name in TAGS) for row in rows}:
        try:
            msgspec.convert(dict(zip(TAGS, tags, strict=True)), SceneTags)
        except msgspec.ValidationError:
            yield "it has a scene tag outside the vocabularies"
            return


def _frame_and_episode_faults(frames: list[Row], episodes: Episodes) -> Iterator[str]:
    """Checks what holds even while a video is unfinished."""
    if any(earlier["t"] >= later["t"] for earlier, later in pairwise(frames)):
        yield "its frames are not in order of t, each once"
    by_t = {frame["t"]: frame for frame in frames}
    splits: dict[int, str] = {}
    faults: dict[str, int] = {}
    for split, rows in episodes.items():
        for episode in rows:
            found = list(_episode_faults(episode, by_t))
            if episode["split"] != split:
                found.append("lies in the folder of another split")
            used = range(episode["t"] - HISTORY_STEPS + 1, episode["t"] + len(episode["route"]) + 1)
            if {splits.setdefault(t, split) for t in used} != {split}:
                found.append("shares a frame with another split")
            for fault in found:
                faults.setdefault(fault, episode["t"])
    yield from (f"the episode at t={t} {fault}" for fault, t in faults.items())


def _episode_faults(episode: Row, frames: dict[int, Row]) -> Iterator[str]:
    t, history, route = episode["t"], episode["history"], episode["route"]
    points = [*history, *route]
    if (
        len(history) != HISTORY_STEPS
        or not FUTURE_STEPS <= len(route) <= ROUTE_STEPS
        or any(point is None or len(point) != 2 or None in point for point in points)
    ):
        yield "has a history or route of the wrong shape"
        return
    if episode["future"] != route[:FUTURE_STEPS]:
        yield "has a future that is not the start of its route"
    horizon_s = episode["goal_horizon_s"]
    if not FUTURE_STEPS <= horizon_s <= len(route) or episode["goal"] != route[horizon_s - 1]:
        yield "has a goal that is not on its route at goal_horizon_s"
    if episode["meta_action"] not in META_ACTIONS or not set(episode["scenarios"]) <= set(SCENARIOS):
        yield "has a label outside the vocabularies"
    if (episode["rationale"] is None) != bool(episode["rationale_failure"]):
        yield "must have either a rationale or the cause of its absence"
    elif episode["rationale"] and (episode["rationale"]["planning"] or {}).get("meta_action") != episode["meta_action"]:
        yield "has a rationale that plans another meta-action"

    own = [frames.get(second) for second in range(t - HISTORY_STEPS + 1, t + len(route) + 1)]
    positions = np.array([complex(frame["x"], frame["y"]) for frame in own if frame])
    if len(positions) < len(own):
        yield "lacks some of its frames"
        return
    seen = (positions - positions[HISTORY_STEPS - 1]) * cmath.exp(-1j * frames[t]["yaw"])
    if not (np.abs(seen - np.array(points) @ [1, 1j]) <= TOLERANCE_M).all():
        yield "has a path that is not that of its frames"
