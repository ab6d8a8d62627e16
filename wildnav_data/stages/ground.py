"""Put each kept second's image, pose and objects together, with the objects placed on the ground.

These are the rows of the frames, spans, scene_embeddings and object_tracks tables. They are large, so they are
streamed and never cached.
"""

import bisect
import functools
import math
from collections.abc import Callable, Container, Iterator

from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.pipeline.stage import Detector, Footage
from wildnav_data.screen.spans import DUPLICATE, KEPT, Span, is_copy_of_removed
from wildnav_data.stages.anonymize import Anonymize, Jpegs
from wildnav_data.stages.detect import confident_detections
from wildnav_data.stages.recordings import recording_of
from wildnav_data.stages.rows import embedding_row, frame_row, span_row
from wildnav_data.stages.scene import DescribeScene, load_embeddings, load_tags
from wildnav_data.stages.screen import Screened
from wildnav_format.images import decode_jpeg, encode_jpeg
from wildnav_format.objects import Detections
from wildnav_format.scene_tags import SceneTags
from wildnav_format.schema import Row


def frame_rows(footage: Footage, screened: Screened) -> Iterator[Row]:
    from wildnav_data.perceive.locate import locate

    clip_around, has_objects = _clip_loader(footage), bool(footage.stages(Detector))
    for index, (segment, span) in enumerate(screened.kept):
        for t in whole_seconds(span):
            jpegs, detections = clip_around(t)
            if t in jpegs:  # a video of variable rate can have no frame near a second
                pose = segment.pose_at(t)
                vocabulary = footage.settings.perceive.vocabulary
                objects = locate(detections[t], pose.camera, vocabulary) if has_objects else None
                frame = PosedFrame(t, pose.x, pose.y, pose.yaw, index, pose.confidence, segment.scale_source, objects)
                yield frame_row(footage.video, frame, pose.camera, jpegs[t])


def span_rows(footage: Footage, spans: list[Span]) -> Iterator[Row]:
    from wildnav_data.perceive.blur import thumbnail

    clip_around = _clip_loader(footage)
    # Shots of a removed video that are too short to be recognised may lie between those that were.
    may_show = not any(map(is_copy_of_removed, spans))
    # The images of a recording's duplicates were never read, and a neighbour's would mislead.
    unshown = (KEPT, DUPLICATE) if recording_of(footage) else (KEPT,)
    for span in spans:
        middle_s, small = (span.start_s + span.end_s) / 2, None
        if may_show and span.verdict not in unshown and (jpegs := clip_around(middle_s)[0]):
            _, nearest = min((abs(t - middle_s), t) for t in jpegs)
            small = encode_jpeg(thumbnail(decode_jpeg(jpegs[nearest])), footage.settings.video.jpeg_quality)
        yield span_row(footage.video, span, small)


def embedding_rows(footage: Footage, seconds: Container[int]) -> Iterator[Row]:
    """Of those seconds that the scene model embedded."""
    for stage in footage.stages(DescribeScene):
        tags = load_tags(footage)
        for t, embedding in sorted(load_embeddings(footage).items()):
            if t in seconds:
                yield embedding_row(footage.video, t, stage.model, embedding, tags.get(t, SceneTags()))


def track_rows(footage: Footage, screened: Screened) -> Iterator[Row]:
    """In order of time, then of the frame's objects."""
    yield from ()


def kept_seconds(screened: Screened) -> set[int]:
    return {t for _, span in screened.kept for t in whole_seconds(span)}


def whole_seconds(span: Span) -> range:
    return range(math.ceil(span.start_s), math.ceil(span.end_s))


def _clip_loader(footage: Footage) -> Callable[[float], tuple[Jpegs, Detections]]:
    """A function from a time to the images and detections of the clip that owns it, which holds one clip at a time."""
    clips = footage.clips

    @functools.lru_cache(maxsize=1)
    def load(index: int) -> tuple[Jpegs, Detections]:
        clip = clips[index]
        return footage.at(clip).load(Anonymize, Jpegs), confident_detections(footage, clip.start_s, clip.end_s)

    return lambda t: load(bisect.bisect_right(clips, t, key=lambda clip: clip.start_s) - 1)
