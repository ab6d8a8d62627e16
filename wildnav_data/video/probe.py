"""Find out what a file holds from its packets and first images, as headers are often wrong."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from wildnav_data.io.paths import Location
from wildnav_data.video.bars import find_bars
from wildnav_data.video.container import has_decode_times_only, open_container, open_stream, read_packets
from wildnav_data.video.convert import Converter
from wildnav_data.video.decode import Frame, decode
from wildnav_data.video.decoder import Decoded, decode_packets
from wildnav_data.video.info import Layout, LimitError, Track, VideoInfo, check_size
from wildnav_data.video.timeline import Timeline, check_claimed_duration, read_timeline
from wildnav_format.errors import SourceError

BAR_SAMPLES = 8
FIELD_ORDERS_BOTTOM_FIRST = (3, 5)  # AV_FIELD_BB and AV_FIELD_BT


def probe(path: Location) -> VideoInfo:
    """Raises SourceError, with the cause, unless the file is a whole video within the limits.

    Of an MP4 or MOV file it reads the index and a few frames. Other formats keep each packet's time beside the packet,
    so they are read whole.
    """
    index, timeline = _main_track(path)
    with open_stream(path, index) as stream:
        opening = list(islice(decode_packets(stream, read_packets(stream)), 2))
        if not opening:
            raise SourceError("none of its frames can be decoded: it is damaged or encrypted; export it again")
        if len(opening) == 1 or len(timeline.timestamps) < 2:
            raise _still_image()
        info = _describe(stream, timeline, *opening)
    return _without_bars(path, info, opening[0].image, timeline)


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


def _describe(stream: av.VideoStream, timeline: Timeline, first: Decoded, second: Decoded) -> VideoInfo:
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
    return VideoInfo(
        *((height, width) if layout.transpose else (width, height)),
        duration_s=float(round((int(timeline.timestamps[-1]) - begin + step) * time_base, 3)),
        fps=float(1 / (step * packets_per_frame * time_base)),
        track=Track(stream.index, (time_base.num, time_base.den), first.timestamp, bool(image.interlaced_frame)),
        layout=layout,
    )


def _orientation(image: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Transpose, flip x and flip y, from the matrix that shows the stored (x, y) at (ax + cy, bx + dy)."""
    matrix = image.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = memoryview(matrix).cast("i")[:5]
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


def _without_bars(path: Location, info: VideoInfo, first_image: av.VideoFrame, timeline: Timeline) -> VideoInfo:
    columns, rows = first_image.width, first_image.height
    as_stored = replace(info, layout=Layout(info.layout.stored_aspect))

    def samples() -> Iterator[np.ndarray]:
        yield Converter(as_stored).grey(first_image, columns, rows)
        for frame in _spread_frames(path, as_stored, timeline.keyframes):
            if not frame.damaged:
                yield frame.grey(columns, rows)

    bar_columns, bar_rows = find_bars(samples())
    bar_x, bar_y = bar_columns / columns, bar_rows / rows
    across, down = (bar_y, bar_x) if info.layout.transpose else (bar_x, bar_y)
    return replace(
        info,
        width=round(info.width * (1 - 2 * across)),
        height=round(info.height * (1 - 2 * down)),
        layout=replace(info.layout, bar_x=bar_x, bar_y=bar_y),
    )


def _spread_frames(path: Location, info: VideoInfo, keyframes: list[int]) -> Iterator[Frame]:
    """Frames from all over the video: at keyframes, which are cheap to reach, unless it has too few."""
    if len(keyframes) < 4:
        yield from decode(path, info, 1, min(info.duration_s, BAR_SAMPLES), 1)
    for at in np.unique(np.linspace(0, max(len(keyframes) - 1, 0), BAR_SAMPLES).astype(int))[1:]:
        start_s = info.track.seconds(keyframes[at])
        yield from decode(path, info, start_s, start_s + 0.002, 1000)


def _still_image() -> SourceError:
    return SourceError("it is an image, not a video; give a video file")
