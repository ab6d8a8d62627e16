"""Put each kept second's image, pose and objects together, with the objects placed on the ground.

These are the rows of the frames, spans, scene_embeddings and object_tracks tables. They are large, so they are
streamed and never cached.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Container, Iterator
from typing import TypeVar

from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.object_tracking.phantoms import Tracked
from wildnav_data.pipeline.stage import Detector, Footage
from wildnav_data.reconstruct.solution import ClipSolution
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_data.screen.spans import DUPLICATE, KEPT, Span, is_copy_of_removed
from wildnav_data.stages.anonymize import Anonymize, Jpegs, span_thumbnail
from wildnav_data.stages.detect import all_detections
from wildnav_data.stages.odometry import Odometry
from wildnav_data.stages.recordings import recording_of
from wildnav_data.stages.rows import embedding_row, frame_row, span_row, track_row
from wildnav_data.stages.scene import DescribeScene, load_embeddings, load_tags
from wildnav_data.stages.screen import Screened
from wildnav_data.stages.track import Track
from wildnav_format.scene_tags import SceneTags
from wildnav_format.schema import Row

T = TypeVar("T")


def tracked_objects(footage: Footage, screened: Screened) -> Tracked:
    """Of each kept second at which a detector looked. Tracks end with their segment."""
    from wildnav_data.object_tracking.tracker import Second, track_objects

    evidence_around = _by_time(footage, lambda clip: (all_detections(clip, *clip.interval_s), _feature_tracks(clip)))

    def seconds(span: Span) -> Iterator[Second]:
        for t in whole_seconds(span):
            detections, feature_tracks = evidence_around(t)
            if t in detections:
                yield Second(t, detections[t], feature_tracks)

    tracked: Tracked = {}
    ids = itertools.count()
    for segment, span in screened.kept if footage.stages(Detector) else ():
        tracked |= track_objects(segment, seconds(span), footage.settings.perceive, ids)
    return tracked


def _feature_tracks(footage: Footage) -> Tracks | None:
    """Without those on watermarks, which would seem to travel with the camera. Recordings have none."""
    if not footage.stages(Odometry):
        return None
    return footage.load(Track, Tracks).only(footage.load(Odometry, ClipSolution).track_weights > 0)


def frame_rows(footage: Footage, screened: Screened, tracked: Tracked | None = None) -> Iterator[Row]:
    """`tracked` saves working it out again."""
    jpegs_around = _jpeg_loader(footage)
    tracked = tracked_objects(footage, screened) if tracked is None else tracked
    for index, (segment, span) in enumerate(screened.kept):
        for t in whole_seconds(span):
            if t in (jpegs := jpegs_around(t)):  # a video of variable rate can have no frame near a second
                pose = segment.pose_at(t)
                objects = [seen for seen, _ in tracked[t]] if footage.stages(Detector) else None
                frame = PosedFrame(t, pose.x, pose.y, pose.yaw, index, pose.confidence, segment.scale_source, objects)
                yield frame_row(footage.video, frame, pose.camera, jpegs[t])


def span_rows(footage: Footage, spans: list[Span]) -> Iterator[Row]:
    jpegs_around = _jpeg_loader(footage)
    # Shots of a removed video that are too short to be recognised may lie between those that were.
    may_show = not any(map(is_copy_of_removed, spans))
    # The images of a recording's duplicates were never read, and a neighbour's would mislead.
    unshown = (KEPT, DUPLICATE) if recording_of(footage) else (KEPT,)
    for span in spans:
        middle_s, small = (span.start_s + span.end_s) / 2, None
        if may_show and span.verdict not in unshown and (jpegs := jpegs_around(middle_s)):
            small = span_thumbnail(span, jpegs, footage.settings)
        yield span_row(footage.video, span, small)


def embedding_rows(footage: Footage, seconds: Container[int]) -> Iterator[Row]:
    """Of those seconds that the scene model embedded."""
    for stage in footage.stages(DescribeScene):
        tags = load_tags(footage)
        for t, embedding in sorted(load_embeddings(footage).items()):
            if t in seconds:
                yield embedding_row(footage.video, t, stage.model, embedding, tags.get(t, SceneTags()))


def track_rows(footage: Footage, screened: Screened, tracked: Tracked | None = None) -> Iterator[Row]:
    """In order of time, then of the frame's objects."""
    for t, objects in (tracked_objects(footage, screened) if tracked is None else tracked).items():
        for index, (_, track) in enumerate(objects):
            yield track_row(footage.video, t, index, track)


def kept_seconds(screened: Screened) -> set[int]:
    return {t for _, span in screened.kept for t in whole_seconds(span)}


def whole_seconds(span: Span) -> range:
    return range(math.ceil(span.start_s), math.ceil(span.end_s))


def _jpeg_loader(footage: Footage) -> Callable[[float], Jpegs]:
    return _by_time(footage, lambda at_clip: at_clip.load(Anonymize, Jpegs))


def _by_time(footage: Footage, load: Callable[[Footage], T]) -> Callable[[float], T]:
    """A function from a time to what `load` gives for the clip that owns it, which holds one clip at a time."""
    clips = footage.clips
    cached = functools.lru_cache(maxsize=1)(lambda index: load(footage.at(clips[index])))
    return lambda t: cached(bisect.bisect_right(clips, t, key=lambda clip: clip.start_s) - 1)
