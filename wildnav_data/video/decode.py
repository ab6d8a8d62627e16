"""Read a time range of a video at a regular rate."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import av
import numpy as np

from wildnav_data.io.paths import Location, RemotePath
from wildnav_data.video.container import open_stream, read_packets
from wildnav_data.video.convert import Converter
from wildnav_data.video.decoder import MAX_REORDERING, Decoded, NeedsOneThread, decode_packets
from wildnav_data.video.files import explained
from wildnav_data.video.info import Track, VideoInfo
from wildnav_data.video.sequences import list_images, read_image
from wildnav_format.folder import thread_map

# An image whose shape differs by more than this would be stretched, and every angle in it wrong.
ASPECT_TOLERANCE = 0.02

# A tick halfway between two frames goes to the earlier one, however their times were rounded.
TIE_S = 1e-6
MAX_FRAME_DISTANCE_S = 0.5
REMOTE_IMAGES_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Ticks:
    """The multiples of 1 / rate_hz, and the whole seconds, with start_s <= t < end_s.

    A frame is described by its time and those of its neighbours, which are infinite at the ends of the video.
    """

    start_s: float
    end_s: float
    rate_hz: float

    def needs(self, before_s: float, t: float, after_s: float) -> bool:
        return bool(self._nearest_to(before_s, t, after_s, self.rate_hz) or self.seconds(before_s, t, after_s))

    def seconds(self, before_s: float, t: float, after_s: float) -> tuple[int, ...]:
        """The whole seconds that the frame is the image of."""
        nearest = self._nearest_to(before_s, t, after_s, 1)
        return tuple(s for s in nearest if abs(s - t) <= MAX_FRAME_DISTANCE_S) if nearest else ()

    def _nearest_to(self, before_s: float, t: float, after_s: float, rate_hz: float) -> range:
        low = max((before_s + t) / 2 + TIE_S, self.start_s - TIE_S)
        high = min((t + after_s) / 2 + TIE_S, self.end_s - TIE_S)
        return range(math.ceil(low * rate_hz), math.ceil(high * rate_hz))


@dataclass(frozen=True, slots=True)
class Frame:
    """One frame. Its pixels are converted only when asked for."""

    t: float  # seconds since the first displayed frame
    seconds: tuple[int, ...]  # the whole seconds that it is the image of
    damaged: bool
    _image: av.VideoFrame = field(repr=False)
    _converter: Converter = field(repr=False)

    def grey(self, width: int, height: int) -> np.ndarray:
        return self._converter.grey(self._image, width, height)

    def rgb(self, long_side: int) -> np.ndarray:
        return self._converter.rgb(self._image, long_side)


def decode(
    path: Location,
    info: VideoInfo,
    start_s: float,
    end_s: float,
    rate_hz: float,
    threads: int = 1,
    later_chapters: Sequence[Location] = (),
) -> Iterator[Frame]:
    """The frame nearest to each multiple of 1 / rate_hz, and to each whole second, with start_s <= tick < end_s.

    Each frame comes once, in order, and is the same whatever the range and the number of decoder threads.
    """
    ticks = Ticks(start_s, min(end_s, info.duration_s), rate_hz)
    if ticks.start_s >= ticks.end_s:
        return
    done, files = 0, (path, *later_chapters)
    try:
        for frame in _frames(files, info, ticks, threads):
            yield frame
            done += 1
    except NeedsOneThread:
        yield from islice(_frames(files, info, ticks, 1), done, None)


def _frames(files: Sequence[Location], info: VideoInfo, ticks: Ticks, threads: int) -> Iterator[Frame]:
    converter = Converter(info)
    images = _chapter_images(files, info, ticks, threads) if info.track else _folder_images(files[0], info, ticks)
    before_s, current = -math.inf, next(images, None)
    while current and before_s < ticks.end_s:
        following = next(images, None)
        (t, decoded), after_s = current, following[0] if following else math.inf
        if ticks.needs(before_s, t, after_s):
            image = decoded.image
            reshaped = abs(image.width / image.height / info.layout.stored_aspect - 1) > ASPECT_TOLERANCE
            yield Frame(t, ticks.seconds(before_s, t, after_s), decoded.damaged or reshaped, image, converter)
        before_s, current = t, following


def _folder_images(folder: Location, info: VideoInfo, ticks: Ticks) -> Iterator[tuple[float, Decoded]]:
    """Those that a tick needs. A grey image stands in for a damaged one."""
    with explained():
        images = list_images(folder)
        times = [-math.inf, *(image.steps / info.fps for image in images), math.inf]
        needed = [at for at in range(len(images)) if ticks.needs(*times[at : at + 3])]
        count = REMOTE_IMAGES_AT_ONCE if isinstance(folder, RemotePath) else 1
        for batch in (needed[first : first + count] for first in range(0, len(needed), count)):
            for at, image in zip(batch, thread_map(read_image, [images[at].path for at in batch]), strict=True):
                shown = image or av.VideoFrame.from_ndarray(np.full((info.height, info.width, 3), 128, np.uint8))
                yield times[at + 1], Decoded(at, shown, damaged=image is None)


def _chapter_images(
    files: Sequence[Location], info: VideoInfo, ticks: Ticks, threads: int
) -> Iterator[tuple[float, Decoded]]:
    """A chapter is opened only once the one before it has run out."""
    first = sum(track.start_s <= ticks.start_s for track in info.later_tracks)
    for path, track in list(zip(files, info.tracks, strict=True))[first:]:
        yield from _images_around(path, track, replace(ticks, start_s=max(ticks.start_s, track.start_s)), threads)


def _images_around(path: Location, track: Track, ticks: Ticks, threads: int) -> Iterator[tuple[float, Decoded]]:
    """Times and images, starting at or before the first tick.

    Seeking is only a hint: containers land early, late or between keyframes, and some flag keyframes that cannot be
    decoded alone. So each attempt is checked, and the next goes further back.
    """
    seek_s = latest_key_s = ticks.start_s
    while True:
        with _stream_from(path, track, seek_s) as stream:
            key, unneeded = _survey(stream, track, ticks, latest_key_s)
        if key is not None or seek_s <= track.start_s:
            from_beginning = seek_s <= track.start_s and not key
            with _stream_from(path, track, seek_s) as stream:
                images = decode_packets(stream, islice(read_packets(stream), key, None), unneeded, threads)
                shown = ((t, each) for each in images if (t := track.seconds(each.timestamp)) >= track.start_s)
                first = list(islice(shown, 1))
                if from_beginning or (first and first[0][0] <= ticks.start_s):
                    yield from chain(first, shown)
                    return
            latest_key_s = seek_s - 1 if seek_s > track.start_s else -math.inf
        seek_s -= max(2, ticks.start_s - seek_s)


@contextmanager
def _stream_from(path: Location, track: Track, seek_s: float) -> Iterator[av.VideoStream]:
    with open_stream(path, track.index) as stream:
        container = stream.container
        assert isinstance(container, av.container.InputContainer)
        if seek_s > track.start_s:
            with suppress(av.FFmpegError):  # without an index, reading from the beginning still works
                container.seek(track.timestamp(seek_s), stream=stream)
        yield stream


def _survey(stream: av.VideoStream, track: Track, ticks: Ticks, latest_key_s: float) -> tuple[int | None, set[int]]:
    """Without decoding: how many packets precede the keyframe to start from, and the timestamps that no tick needs."""
    key, beyond = None, 0
    timestamps = set()
    for number, (timestamp, packet) in enumerate(read_packets(stream)):
        t = track.seconds(timestamp)
        if packet.is_keyframe and t <= latest_key_s:
            key = number
        if t >= track.start_s and not packet.is_discard:
            timestamps.add(timestamp)
        beyond += t > (ticks.start_s if key is None else ticks.end_s)
        if beyond > MAX_REORDERING:
            break
    if track.interlaced:
        return key, set()  # a packet may be half a frame
    ordered = sorted(timestamps)
    times = [-math.inf, *map(track.seconds, ordered), math.inf]
    # Ticks before the range count too, so that every range meets the same damage.
    from_zero = replace(ticks, start_s=0)
    return key, {timestamp for at, timestamp in enumerate(ordered) if not from_zero.needs(*times[at : at + 3])}
