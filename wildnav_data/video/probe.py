"""Find out what a file holds from its packets and first pictures, as headers are often wrong."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from wildnav_data.errors import SourceError
from wildnav_data.video.bars import find_bars
from wildnav_data.video.container import JUMP_S, has_decode_times_only, open_container, read_packets
from wildnav_data.video.convert import Converter
from wildnav_data.video.decode import Frame, decode
from wildnav_data.video.decoder import LARGEST_SIDE_PX, decode_packets
from wildnav_data.video.info import Layout, Track, VideoInfo
from wildnav_data.video.truncation import truncated

SMALLEST_SIDE_PX = 32
LONGEST_HOURS = 24
BAR_SAMPLES = 8
FIELD_ORDERS_BOTTOM_FIRST = (3, 5)  # AV_FIELD_BB and AV_FIELD_BT


def probe(path: Path) -> VideoInfo:
    """Raises SourceError, with the cause, unless the file is a whole video within the limits."""
    with open_container(path, check=True) as container:
        indexes = [stream.index for stream in _video_streams(container)]
    timelines = {index: _read_timeline(path, index) for index in indexes}
    # Phones add tracks of a few stills, and action cameras a small preview: take the largest of the full-length ones.
    most = max(len(stamps) for stamps, _ in timelines.values())
    index = next(index for index in indexes if len(timelines[index][0]) >= most / 3)
    stamps, keys = timelines[index]
    info, first_picture = _describe(path, index, stamps)
    return _without_bars(path, info, first_picture, keys)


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
    return sorted(streams, key=lambda stream: -stream.width * stream.height)


def _read_timeline(path: Path, index: int) -> tuple[np.ndarray, list[float]]:
    """The sorted timestamps of a track's displayed packets, and the times of its keyframes in seconds."""
    _refuse_if_header_is_rightly_too_long(path, index)
    stamps, keys = array("q"), []
    with open_container(path) as container:
        stream = container.streams[index]
        assert isinstance(stream, av.VideoStream) and stream.time_base
        if max(stream.width, stream.height) > LARGEST_SIDE_PX:
            raise _wrong_size(stream.width, stream.height)
        jump, longest = int(JUMP_S / stream.time_base), int(LONGEST_HOURS * 3600 / stream.time_base)
        ends_short = False
        for stamp, packet in read_packets(stream):
            ends_short = packet.is_corrupt
            if packet.is_discard:
                continue
            if stamps and stamp < stamps[-1] - jump:
                raise SourceError("its clock jumps back, as in recordings joined end to end; give them separately")
            stamps.append(stamp)
            if stamp - stamps[0] > longest:
                raise _too_long()
            if packet.is_keyframe:
                keys.append(float((stamp - stamps[0]) * stream.time_base))
        if ends_short:
            raise truncated()
    return np.unique(np.frombuffer(stamps, np.int64)), keys


def _refuse_if_header_is_rightly_too_long(path: Path, index: int) -> None:
    """One seek settles it, where reading such a file to the limit would take minutes."""
    with open_container(path) as container:
        stream = container.streams[index]
        if (container.duration or 0) / av.time_base <= LONGEST_HOURS * 3600:
            return
        assert isinstance(stream, av.VideoStream) and stream.time_base
        limit = (stream.start_time or 0) + int(LONGEST_HOURS * 3600 / stream.time_base)
        with suppress(av.FFmpegError):
            container.seek(limit, stream=stream)
            if any(stamp > limit for stamp, _ in read_packets(stream)):
                raise _too_long()


def _describe(path: Path, index: int, stamps: np.ndarray) -> tuple[VideoInfo, av.VideoFrame]:
    with open_container(path) as container:
        stream = container.streams[index]
        assert isinstance(stream, av.VideoStream) and stream.time_base
        opening = list(islice(decode_packets(stream, read_packets(stream)), 2))
        if not opening:
            raise SourceError("none of its frames can be decoded: it is damaged or encrypted; export it again")
        if len(opening) == 1:
            raise _still_image()
        first, picture = opening[0].timestamp, opening[0].picture
        if (
            min(picture.width, picture.height) < SMALLEST_SIDE_PX
            or max(picture.width, picture.height) > LARGEST_SIDE_PX
        ):
            raise _wrong_size(picture.width, picture.height)
        layout = Layout(
            picture.width / picture.height,
            *_orientation(picture),
            bottom_field_first=stream.codec_context.field_order in FIELD_ORDERS_BOTTOM_FIRST,
        )
        width, height = round(picture.width * (stream.sample_aspect_ratio or 1)), picture.height
        unit_s = float(stream.time_base)
        # Without presentation times, every frame comes out late by the same few packets.
        begin = int(stamps[0]) if has_decode_times_only(container) else first
    steps = np.diff(stamps)
    # A mean, because Matroska rounds times to milliseconds; of the usual steps, because of gaps.
    usual = np.sort(steps)[len(steps) // 2]
    step = float(steps[abs(steps - usual) <= usual / 4].mean())
    in_fields = picture.interlaced_frame and opening[1].timestamp - first > 1.5 * step
    info = VideoInfo(
        *((height, width) if layout.transpose else (width, height)),
        duration_s=round((int(stamps[-1]) - begin + step) * unit_s, 3),
        fps=1 / (step * unit_s * (2 if in_fields else 1)),
        track=Track(index, first, one_frame_per_packet=not picture.interlaced_frame),
        layout=layout,
    )
    return info, picture


def _orientation(picture: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Transpose, flip x and flip y, from the matrix that shows the stored (x, y) at (ax + cy, bx + dy)."""
    matrix = picture.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = memoryview(matrix).cast("i")[:5]
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


def _without_bars(path: Path, info: VideoInfo, first_picture: av.VideoFrame, keys_s: list[float]) -> VideoInfo:
    columns, rows = first_picture.width, first_picture.height
    as_stored = replace(info, layout=Layout(info.layout.stored_aspect))

    def samples() -> Iterator[np.ndarray]:
        yield Converter(as_stored).grey(first_picture, columns, rows)
        for frame in _spread_frames(path, as_stored, keys_s):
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


def _spread_frames(path: Path, info: VideoInfo, keys_s: list[float]) -> Iterator[Frame]:
    """Frames from all over the video: at keyframes, which are cheap to reach, unless it has too few."""
    if len(keys_s) < 4:
        yield from decode(path, info, 1, min(info.duration_s, BAR_SAMPLES), 1)
    for at in np.unique(np.linspace(0, len(keys_s) - 1, BAR_SAMPLES).astype(int))[1:]:
        start_s = keys_s[at] + 0.001
        yield from decode(path, info, start_s, start_s + 0.001, 1000)


def _still_image() -> SourceError:
    return SourceError("it is an image, not a video; give a video file")


def _too_long() -> SourceError:
    return SourceError(f"it is longer than the limit of {LONGEST_HOURS} hours; split it")


def _wrong_size(width: int, height: int) -> SourceError:
    return SourceError(
        f"its pictures are {width}x{height}, but each side must be {SMALLEST_SIDE_PX} to {LARGEST_SIDE_PX} pixels; "
        "export it at 1080p"
    )
