"""Find out what a file holds from its packets and first images, as headers are often wrong."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from wildnav_data.io.paths import Location
from wildnav_data.video.clock import time_scale
from wildnav_data.video.container import has_decode_times_only, open_container, open_stream, read_packets
from wildnav_data.video.convert import Converter
from wildnav_data.video.decode import decode
from wildnav_data.video.decoder import Decoded, decode_packets
from wildnav_data.video.files import explained
from wildnav_data.video.info import (
    MAX_DURATION_S,
    MAX_HOURS,
    Box,
    Layout,
    LimitError,
    Track,
    VideoInfo,
    check_size,
    too_long,
)
from wildnav_data.video.sequences import check_rate, list_images, read_image
from wildnav_data.video.timeline import Timeline, check_claimed_duration, read_timeline
from wildnav_data.video.views import Declared, find_view
from wildnav_format.errors import SourceError

SAMPLES = 8
EQUIRECTANGULAR, OTHER_PANORAMAS = 0, (1, 2, 3)  # AVSphericalProjection: cube map, tile and half equirectangular
STEREO_AXES: dict[int | None, int] = {1: 1, 2: 0}  # AV_STEREO3D_SIDEBYSIDE and AV_STEREO3D_TOPBOTTOM
FIELD_ORDERS_BOTTOM_FIRST = (3, 5)  # AV_FIELD_BB and AV_FIELD_BT


def probe(path: Location, later_chapters: Sequence[Location] = ()) -> VideoInfo:
    """Raises SourceError, with the cause, unless the files are a whole video within the limits.

    Of an MP4 or MOV file it reads the index and a few frames. Other formats keep each packet's time beside the packet,
    so they are read whole.
    """
    info, first_image, timeline = probe_file(path)
    info = _with_view(path, info, first_image, _sample_times(info, timeline))
    for chapter, _, _ in map(probe_file, later_chapters):
        tracks = (*info.later_tracks, *(replace(track, start_s=info.duration_s) for track in chapter.tracks))
        info = replace(info, later_tracks=tracks, duration_s=round(info.duration_s + chapter.duration_s, 3))
    if info.duration_s > MAX_DURATION_S:
        raise too_long()
    return info


def probe_file(path: Location) -> tuple[VideoInfo, av.VideoFrame, Timeline]:
    """One file as it is stored, with nothing cropped, and its first image."""
    index, timeline = _main_track(path)
    with open_stream(path, index) as stream:
        opening = list(islice(decode_packets(stream, read_packets(stream)), 2))
        if not opening:
            raise SourceError("none of its frames can be decoded: it is damaged or encrypted; export it again")
        if len(opening) == 1 or len(timeline.timestamps) < 2:
            raise _still_image()
        return _describe(path, stream, timeline, *opening), opening[0].image, timeline


def probe_images(folder: Location, rate_hz: float) -> VideoInfo:
    with explained():
        check_rate(images := list_images(folder), rate_hz)
        readable = ((each.steps, image) for each in images if (image := read_image(each.path)))
        if not (found := next(readable, None)):
            raise SourceError("none of its images can be read; copy them again")
    image, duration_s = found[1], round((images[-1].steps + 1) / rate_hz, 3)
    check_size(image.width, image.height)
    if duration_s > MAX_DURATION_S:
        raise SourceError(f"its numbers span over {MAX_HOURS} hours at this rate; check the rate, and its last image")
    info = VideoInfo(image.width, image.height, duration_s, rate_hz, None, Layout(image.width / image.height))
    return _with_view(folder, info, image, _spread([each.steps / rate_hz for each in images]))


def _main_track(path: Location) -> tuple[int, Timeline]:
    """Phones add a track of a few stills, and action cameras a small preview: take the largest full-length track."""
    with open_container(path, check=True) as container:
        indexes = [stream.index for stream in _streams_within_limits(container)]
    timelines = {}
    for index in indexes:
        with open_stream(path, index, times_only=True) as stream:
            timelines[index] = read_timeline(stream)
    most = max(len(timeline.timestamps) for timeline in timelines.values())
    return next((index, timeline) for index, timeline in timelines.items() if len(timeline.timestamps) >= most / 3)


def refuse_by_header(path: Location) -> None:
    """Raises LimitError if the header alone shows it. Any other fault is left for `probe` to find."""
    try:
        with open_container(path) as container:
            _streams_within_limits(container)
    except SourceError as error:
        if isinstance(error, LimitError):
            raise


def _streams_within_limits(container: InputContainer) -> list[av.VideoStream]:
    streams = _video_streams(container)
    if streams[0].codec_context.width:  # 0 when no header states it
        check_size(streams[0].codec_context.width, streams[0].codec_context.height)
    check_claimed_duration(container, streams[0])
    return streams


def _video_streams(container: InputContainer) -> list[av.VideoStream]:
    """The largest first."""
    streams = [stream for stream in container.streams.video if Disposition.attached_pic not in stream.disposition]
    if not streams:
        held = "only audio" if container.streams.audio else "no video track"
        raise SourceError(f"it holds {held}; give a video file")
    if container.format.name in ("h264", "hevc"):
        raise SourceError("it is a bare stream without timestamps; put it in an MP4 file at its true frame rate")
    if container.format.name in ("gif", "apng") or container.format.name.endswith("_pipe"):
        raise _still_image()
    streams = [stream for stream in streams if stream.codec_context is not None]
    if not streams:
        raise SourceError("its video is in a codec that FFmpeg cannot decode; export it as H.264")
    return sorted(streams, key=lambda stream: -stream.codec_context.width * stream.codec_context.height)


def _describe(path: Location, stream: av.VideoStream, timeline: Timeline, first: Decoded, second: Decoded) -> VideoInfo:
    time_base = stream.time_base
    assert time_base
    image = first.image
    check_size(image.width, image.height)
    layout = Layout(
        image.width / image.height,
        *_orientation(image),
        bottom_field_first=stream.codec_context.field_order in FIELD_ORDERS_BOTTOM_FIRST,
    )
    width, height = round(image.width * (stream.sample_aspect_ratio or 1)), image.height
    check_size(width, height)
    step = timeline.usual_step()
    packets_per_frame = 2 if image.interlaced_frame and second.timestamp - first.timestamp > 1.5 * step else 1
    # Without presentation times, every frame comes out late by the same few packets.
    begin = int(timeline.timestamps[0]) if has_decode_times_only(stream) else first.timestamp
    played_fps = float(1 / (step * packets_per_frame * time_base))
    scale = time_scale(path, stream, timeline, played_fps)
    return VideoInfo(
        *((height, width) if layout.transpose else (width, height)),
        duration_s=float(round((int(timeline.timestamps[-1]) - begin + step) * time_base * scale, 3)),
        fps=played_fps / scale,
        track=Track(stream.index, (time_base.num, time_base.den), first.timestamp, bool(image.interlaced_frame), scale),
        layout=layout,
    )


def _orientation(image: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Transpose, flip x and flip y, from the matrix that shows the stored (x, y) at (ax + cy, bx + dy)."""
    matrix = image.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = memoryview(matrix).cast("i")[:5]
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


def _with_view(path: Location, info: VideoInfo, first_image: av.VideoFrame, times: list[float] | None) -> VideoInfo:
    layout = info.layout
    size = (first_image.height, first_image.width) if layout.transpose else (first_image.width, first_image.height)

    def samples() -> Generator[np.ndarray]:
        yield Converter(info).grey(first_image, *size)
        ranges = [(t, t + 0.002, 1000) for t in times] if times else [(1, SAMPLES, 1)]
        yield from (frame.grey(*size) for each in ranges for frame in decode(path, info, *each) if not frame.damaged)

    projection, packing = (_declared(first_image, name) for name in ("SPHERICAL", "STEREO3D"))
    if projection in OTHER_PANORAMAS:
        return replace(info, is_panorama=True)
    pixel_aspect = info.width / size[0] * size[1] / info.height
    declared = Declared(STEREO_AXES.get(packing), projection == EQUIRECTANGULAR)
    glance = 2 if times else 1  # a video may open with a title, but only a keyframe is worth a second look
    with closing(samples()) as greys:
        (left, top, right, bottom), widening, is_panorama = find_view(greys, size, pixel_aspect, declared, glance)
    width, height = info.width * (right - left) * max(widening, 1), info.height * (bottom - top) / min(widening, 1)
    left, right = (1 - right, 1 - left) if layout.flip_x else (left, right)
    top, bottom = (1 - bottom, 1 - top) if layout.flip_y else (top, bottom)
    crop = Box(top, left, bottom, right) if layout.transpose else Box(left, top, right, bottom)
    layout = replace(layout, crop=crop)
    return replace(info, width=round(width), height=round(height), layout=layout, is_panorama=is_panorama)


def _declared(image: av.VideoFrame, name: str) -> int | None:
    """The kind of projection or packing, with which FFmpeg's description of it begins."""
    return None if (data := image.side_data.get(name)) is None else memoryview(data)[:4].cast("i")[0]


def _sample_times(info: VideoInfo, timeline: Timeline) -> list[float] | None:
    """Keyframes, which are cheap to reach. With too few of them, the first seconds must do."""
    assert info.track
    return _spread(list(map(info.track.seconds, timeline.keyframes))) if len(timeline.keyframes) >= 4 else None


def _spread(times: list[float]) -> list[float]:
    """From all over the video but its start, the middle first."""
    chosen = np.unique(np.linspace(0, len(times) - 1, SAMPLES).astype(int))[1:]
    return [times[at] for at in np.roll(chosen, -(len(chosen) // 2))]


def _still_image() -> SourceError:
    return SourceError("it is an image, not a video; give a video file")
