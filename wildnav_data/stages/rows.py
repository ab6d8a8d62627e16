"""Convert between the algorithms' types and the dataset's rows."""

import dataclasses
import io
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from wildnav_data.episodes.episode import Episode, PosedFrame
from wildnav_data.perceive.scene import SCENE_STRIDE_S
from wildnav_data.screen.spans import KEPT, REASONS, Span
from wildnav_data.teacher.rationale import Rationale
from wildnav_format import vocabulary
from wildnav_format.camera import Camera, camera_columns
from wildnav_format.description import CONVENTIONS, Description
from wildnav_format.objects import GroundedObject, ObjectTrack
from wildnav_format.scene_tags import TAGS, SceneTags
from wildnav_format.schema import FORMAT, FORMAT_VERSION, Row, Video


def frame_row(video: Video, pose: PosedFrame, camera: Camera, jpeg: bytes) -> Row:
    from PIL import Image  # planning imports this module, and must start quickly

    return {
        "video_id": video.video_id,
        "city": video.city,
        "t": pose.t,
        "image": {"bytes": jpeg, "path": f"{video.video_id}_{pose.t:06d}.jpg"},
        "x": pose.x,
        "y": pose.y,
        "yaw": pose.yaw,
        "segment": pose.segment,
        "pose_confidence": pose.confidence,
        "scale_source": pose.scale_source,
        "objects": _object_rows(pose.objects),
        **camera_columns(camera, *Image.open(io.BytesIO(jpeg)).size),
    }


def with_tracks_and_tags(frames: Iterable[Row], tracks: Iterable[Row], scenes: Iterable[Row]) -> Iterator[Row]:
    """Joins a video's rows of frames, object_tracks and scene_embeddings into all that labels are made from."""
    tracks_at = {t: list(rows) for t, rows in groupby(tracks, itemgetter("t"))}
    tags_at = {row["t"]: {name: row[name] for name in TAGS} for row in scenes}
    for frame in frames:
        t = frame["t"]
        untracked: list[Row] | None = [] if frame["objects"] == [] else None
        yield frame | {"tracks": tracks_at.get(t, untracked), "tags": tags_at.get(t - t % SCENE_STRIDE_S, {})}


def posed_frame_of(frame: Row) -> PosedFrame:
    return msgspec.convert(frame | {"confidence": frame["pose_confidence"]}, PosedFrame)


def span_row(video: Video, span: Span, thumbnail: bytes | None) -> Row:
    image = thumbnail and {"bytes": thumbnail, "path": f"{video.video_id}_from_{span.start_s:.2f}.jpg"}
    return dataclasses.asdict(span) | {
        "video_id": video.video_id,
        "city": video.city,
        "source": video.source,
        "thumbnail": image,
    }


def rationale_columns(
    rationale: Rationale | None,
    writer: str,
    failures: list[str],
    question_id: str | None = None,
    attempts: int | None = None,
) -> Row:
    """A rationale that failed a check is left out; the episode keeps its trajectory and the cause."""
    accepted = None if failures else rationale
    return {
        "rationale": accepted and accepted.model_dump(),
        "rationale_text": accepted and accepted.text(),
        "rationale_source": accepted and writer,
        "rationale_failure": "; ".join(failures) or None,
        "rationale_question_id": question_id,
        "rationale_attempts": attempts,
    }


def episode_row(video: Video, episode: Episode, explanation: Row) -> Row:
    return {
        "video_id": video.video_id,
        "city": video.city,
        "episode_id": episode.episode_id,
        "source": video.source,
        "country": video.country,
        "t": episode.t,
        "split": episode.split,
        "platform": episode.platform,
        "history": episode.history.tolist(),
        "future": episode.future.tolist(),
        "goal": episode.goal.tolist(),
        "goal_horizon_s": episode.goal_horizon_s,
        "route": episode.route.tolist(),
        "arrived": episode.arrived,
        "meta_action": episode.meta_action,
        "scenarios": episode.scenarios,
        "objects": _object_rows(episode.objects),
        **explanation,
        "pose_confidence": episode.pose_confidence,
        "scale_source": episode.scale_source,
        "expected_error_m": episode.expected_error_m,
        **dataclasses.asdict(episode.tags),
        "object_tracks": msgspec.to_builtins(episode.tracks),
    }


def embedding_row(video: Video, t: int, model: str, embedding: np.ndarray, tags: SceneTags) -> Row:
    row = {"video_id": video.video_id, "city": video.city, "t": t, "model": model, "embedding": embedding.tolist()}
    return row | dataclasses.asdict(tags)


def track_row(video: Video, t: int, object_index: int, track: ObjectTrack) -> Row:
    row = {"video_id": video.video_id, "city": video.city, "t": t, "object_index": object_index}
    return row | dataclasses.asdict(track)


def describe(settings: dict[str, Any]) -> Description:
    """The dataset.json of a dataset that is built with these settings."""
    return Description(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        label_rules_version=vocabulary.LABEL_RULES_VERSION,
        conventions=CONVENTIONS,
        vocabularies={
            "meta_actions": list(vocabulary.META_ACTIONS),
            "scenarios": list(vocabulary.SCENARIOS),
            "splits": list(vocabulary.SPLITS),
            "categories": [category["name"] for category in settings["perceive"]["vocabulary"]],
            "verdicts": list(dict.fromkeys([KEPT, *REASONS])),
        },
        settings=settings,
    )


def _object_rows(objects: list[GroundedObject] | None) -> list[Row] | None:
    return msgspec.to_builtins(objects, enc_hook=float)
