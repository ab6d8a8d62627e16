"""Read a time range of a video at a regular rate."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import av
import numpy as np

from wildnav_data.io.paths import Location
from wildnav_data.video.container import open_stream, read_packets
from wildnav_data.video.convert import Converter
from wildnav_data.video.decoder import LONGEST_REORDERING, Decoded, decode_packets
from wildnav_data.video.info import Track, VideoInfo
from wildnav_data.video.ticks import Ticks

# A picture whose shape differs by more than this would be stretched, and every angle in it wrong.
ASPECT_TOLERANCE = 0.02


@dataclass(frozen=True, slots=True)
class Frame:
    """One frame. Its pixels are converted only when asked for."""

    t: float  # seconds since the first displayed frame
    seconds: tuple[int, ...]  # the whole seconds that it is the picture of
    damaged: bool
    _picture: av.VideoFrame = field(repr=False)
    _converter: Converter = field(repr=False)

    def grey(self, width: int, height: int) -> np.ndarray:
        return self._converter.grey(self._picture, width, height)

    def rgb(self, long_side: int) -> np.ndarray:
        return self._converter.rgb(self._picture, long_side)


def decode(path: Location, info: VideoInfo, start_s: float, end_s: float, rate_hz: float) -> Iterator[Frame]:
    """The frame nearest to each multiple of 1 / rate_hz, and to each whole second, with start_s <= tick < end_s.

    Each frame comes once, in order, and is the same whatever the range.
    """
    ticks = Ticks(start_s, min(end_s, info.duration_s), rate_hz)
    if ticks.start_s >= ticks.end_s:
        return
    converter = Converter(info)
    pictures = _pictures_around(path, info.track, ticks)
    before_s, current = -math.inf, next(pictures, None)
    while current and before_s < ticks.end_s:
        following = next(pictures, None)
        (t, decoded), after_s = current, following[0] if following else math.inf
        if ticks.needs(before_s, t, after_s):
            picture = decoded.picture
            reshaped = abs(picture.width / picture.height / info.layout.stored_aspect - 1) > ASPECT_TOLERANCE
            yield Frame(t, ticks.seconds(before_s, t, after_s), decoded.damaged or reshaped, picture, converter)
        before_s, current = t, following


def _pictures_around(path: Location, track: Track, ticks: Ticks) -> Iterator[tuple[float, Decoded]]:
    """Times and pictures, starting at or before the first tick.

    Seeking is only a hint: containers land early, late or between keyframes, and some flag keyframes that cannot be
    decoded alone. So each attempt is checked, and the next goes further back.
    """
    seek_s = latest_key_s = ticks.start_s
    while True:
        with _stream_from(path, track, seek_s) as stream:
            key, unneeded = _survey(stream, track, ticks, latest_key_s)
        if key is not None or seek_s <= 0:
            from_beginning = seek_s <= 0 and not key
            with _stream_from(path, track, seek_s) as stream:
                pictures = decode_packets(stream, islice(read_packets(stream), key, None), unneeded)
                shown = ((t, each) for each in pictures if (t := track.seconds(each.timestamp)) >= 0)
                first = list(islice(shown, 1))
                if from_beginning or (first and first[0][0] <= ticks.start_s):
                    yield from chain(first, shown)
                    return
            latest_key_s = seek_s - 1 if seek_s > 0 else -math.inf
        seek_s -= max(2, ticks.start_s - seek_s)


@contextmanager
def _stream_from(path: Location, track: Track, seek_s: float) -> Iterator[av.VideoStream]:
    with open_stream(path, track.index) as stream:
        container = stream.container
        assert isinstance(container, av.container.InputContainer) and stream.time_base
        if seek_s > 0:
            with suppress(av.FFmpegError):  # without an index, reading from the beginning still works
                container.seek(track.first_timestamp + int(seek_s / stream.time_base), stream=stream)
        yield stream


def _survey(stream: av.VideoStream, track: Track, ticks: Ticks, latest_key_s: float) -> tuple[int | None, set[int]]:
    """Without decoding: how many packets precede the keyframe to start from, and the timestamps that no tick needs."""
    key, beyond = None, 0
    stamps = set()
    for number, (stamp, packet) in enumerate(read_packets(stream)):
        t = track.seconds(stamp)
        if packet.is_keyframe and t <= latest_key_s:
            key = number
        if t >= 0 and not packet.is_discard:
            stamps.add(stamp)
        beyond += t > (ticks.start_s if key is None else ticks.end_s)
        if beyond > LONGEST_REORDERING:
            break
    if track.interlaced:
        return key, set()  # a packet may be half a frame
    ordered = sorted(stamps)
    times = [-math.inf, *map(track.seconds, ordered), math.inf]
    # Ticks before the range count too, so that every range meets the same damage.
    from_zero = replace(ticks, start_s=0)
    return key, {stamp for at, stamp in enumerate(ordered) if not from_zero.needs(*times[at : at + 3])}
