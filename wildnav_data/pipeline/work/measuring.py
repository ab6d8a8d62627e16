"""A screened video as rows of frames and spans, holding one clip's pictures at a time."""

import bisect
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import msgspec
import numpy as np

from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.perceive.blur import thumbnail
from wildnav_data.perceive.locate import locate
from wildnav_data.pipeline.jobs import Footage, footage_id
from wildnav_data.pipeline.work.detection import confident_sightings
from wildnav_data.pipeline.work.scan import Pictures
from wildnav_data.reconstruct.trajectory import Segment
from wildnav_data.rows import frame_row, span_row
from wildnav_data.screen.spans import KEPT, Span, is_copy_of_removed
from wildnav_data.video.clips import plan_clips
from wildnav_data.video.info import VideoInfo
from wildnav_format.images import decode_jpeg, encode_jpeg
from wildnav_format.objects import Detections
from wildnav_format.schema import MeasuredVideo, Row, Seconds


def frame_rows(footage: Footage, info: VideoInfo, segments: list[Segment], spans: list[Span]) -> Iterator[Row]:
    views_around, perceive = _views(footage, info), footage.settings.perceive
    for index, (segment, span) in enumerate(_kept(segments, spans)):
        for t in _seconds(span):
            pictures, detections = views_around(t)
            if t in pictures:  # a video of variable rate can have no frame near a second
                pose = segment.pose_at(t)
                objects = locate(detections[t], pose.camera, perceive.vocabulary) if perceive.detect else None
                moment = PosedFrame(t, pose.x, pose.y, pose.yaw, index, pose.confidence, segment.scale_source, objects)
                yield frame_row(footage.video, moment, pose.camera, pictures[t])


def span_rows(footage: Footage, info: VideoInfo, spans: list[Span]) -> Iterator[Row]:
    views_around = _views(footage, info)
    # Shots of a removed video that are too short to be recognised may lie between those that were.
    may_show = not any(map(is_copy_of_removed, spans))
    for span in spans:
        middle_s = (span.start_s + span.end_s) / 2
        small = None
        if may_show and span.verdict != KEPT and (pictures := views_around(middle_s)[0]):
            _, nearest = min((abs(t - middle_s), t) for t in pictures)
            small = encode_jpeg(thumbnail(decode_jpeg(pictures[nearest])), footage.settings.video.jpeg_quality)
        yield span_row(footage.video, span, small)


def measured_video(footage: Footage, info: VideoInfo, segments: list[Segment], spans: list[Span]) -> MeasuredVideo:
    kept = _kept(segments, spans)
    settings, perceive = footage.settings, footage.settings.perceive
    return MeasuredVideo(
        **msgspec.structs.asdict(footage.video),
        width_px=info.width,
        height_px=info.height,
        fps=info.fps,
        duration_s=info.duration_s,
        fov_deg=_median([np.full(len(_seconds(span)), segment.lens.fov_deg) for segment, span in kept]),
        camera_height_m=_median([np.full(len(_seconds(span)), segment.camera_height_m) for segment, span in kept]),
        median_speed_mps=_median([_speeds_mps(segment, span) for segment, span in kept]),
        seconds_by_verdict=_totals((span.verdict, span) for span in spans),
        seconds_by_scale_source=_totals((segment.scale_source, span) for segment, span in kept),
        backends={
            "detect": perceive.model if perceive.detect else None,
            "reconstruct": footage.backend,
            "screen": f"geometry and {settings.teacher.model}" if settings.vlm_screen.enabled else "geometry",
            "explain": "rules",
        },
        footage_id=footage_id(footage.video, footage.settings),
    )


def _views(footage: Footage, info: VideoInfo) -> Callable[[float], tuple[Pictures, Detections]]:
    """A function from a time to the pictures and sightings of the clip that owns it."""
    clips = plan_clips(info.duration_s, footage.settings.video)

    @functools.lru_cache(maxsize=1)
    def load(index: int) -> tuple[Pictures, Detections]:
        clip = clips[index]
        pictures = footage.entry("pictures", clip).load(Pictures)
        return pictures, confident_sightings(footage, info, clip.start_s, clip.end_s)

    return lambda t: load(bisect.bisect_right(clips, t, key=lambda clip: clip.start_s) - 1)


def _kept(segments: list[Segment], spans: list[Span]) -> list[tuple[Segment, Span]]:
    return list(zip(segments, (span for span in spans if span.verdict == KEPT), strict=True))


def _seconds(span: Span) -> range:
    return range(math.ceil(span.start_s), math.ceil(span.end_s))


def _speeds_mps(segment: Segment, span: Span) -> np.ndarray:
    return np.abs(np.diff(np.interp(_seconds(span), segment.t, segment.x + 1j * segment.y)))


def _median(parts: list[np.ndarray]) -> float | None:
    return float(np.median(np.concatenate(parts))) if any(map(len, parts)) else None


def _totals(named: Iterable[tuple[str, Span]]) -> list[Seconds]:
    totals: dict[str, float] = defaultdict(float)
    for name, span in named:
        totals[name] += float(span.end_s - span.start_s)
    return [Seconds(name, seconds) for name, seconds in sorted(totals.items())]
