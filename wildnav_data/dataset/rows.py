"""Between the stages' data and the tables' rows."""

import dataclasses
import io
import math

import msgspec
from PIL import Image

from wildnav_data.episodes.episode import Episode, PosedFrame
from wildnav_data.screen.spans import Span
from wildnav_data.teacher.rationale import Rationale
from wildnav_format.camera import Camera, Lens
from wildnav_format.objects import GroundedObject
from wildnav_format.schema import Row, Video


def frame_row(video: Video, moment: PosedFrame, camera: Camera, jpeg: bytes) -> Row:
    width, height = Image.open(io.BytesIO(jpeg)).size
    half_diagonal_px = math.hypot(width, height) / 2
    return {
        "video_id": video.video_id,
        "city": video.city,
        "t": moment.t,
        "image": {"bytes": jpeg, "path": f"{video.video_id}_{moment.t:06d}.jpg"},
        "x": moment.x,
        "y": moment.y,
        "yaw": moment.yaw,
        "segment": moment.segment,
        "pose_confidence": moment.confidence,
        "scale_source": moment.scale_source,
        "objects": _object_rows(moment.objects),
        "width_px": width,
        "height_px": height,
        "focal_px": camera.lens.focal * half_diagonal_px,
        "distortion": camera.lens.distortion,
        "center_x_px": width / 2 + camera.lens.centre_x * half_diagonal_px,
        "center_y_px": height / 2 + camera.lens.centre_y * half_diagonal_px,
        "camera_height_m": camera.height_m,
        "pitch_rad": camera.pitch_rad,
        "roll_rad": camera.roll_rad,
    }


def moment_of(frame: Row) -> PosedFrame:
    return msgspec.convert(frame | {"confidence": frame["pose_confidence"]}, PosedFrame)


def camera_of(frame: Row) -> Camera:
    width, height = frame["width_px"], frame["height_px"]
    pixel = 2 / math.hypot(width, height)
    centre = pixel * (frame["center_x_px"] - width / 2), pixel * (frame["center_y_px"] - height / 2)
    lens = Lens(width / height, pixel * frame["focal_px"], frame["distortion"], *centre)
    return Camera(lens, frame["camera_height_m"], frame["pitch_rad"], frame["roll_rad"])


def span_row(video: Video, span: Span, thumbnail: bytes | None) -> Row:
    picture = thumbnail and {"bytes": thumbnail, "path": f"{video.video_id}_from_{span.start_s:.2f}.jpg"}
    return dataclasses.asdict(span) | {
        "video_id": video.video_id,
        "city": video.city,
        "source": video.source,
        "thumbnail": picture,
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
    }


def _object_rows(objects: list[GroundedObject] | None) -> list[Row] | None:
    return msgspec.to_builtins(objects, enc_hook=float)
