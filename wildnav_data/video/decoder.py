"""Run the codec over packets, keeping account of damage."""

import logging
import re
import threading
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

import av
import av.logging

from wildnav_data.video.container import has_decode_times_only
from wildnav_data.video.info import MAX_SIDE_PX

MAX_REORDERING = 16
THREADED_CODECS = ("h264", "hevc", "vp9", "libdav1d", "prores")
"""Those of 4K cameras. Some others, such as VP8, decode damage differently on several threads and do not report it."""
# The start of an HEVC video parameter set, which counts the temporal layers.
HEVC_LAYERS = re.compile(rb"\x40\x01.(.)\xff\xff", re.DOTALL)


@dataclass(slots=True)
class Decoded:
    timestamp: int
    image: av.VideoFrame
    damaged: bool


class NeedsOneThread(Exception):
    """Several threads met damage. They report it late, and conceal it differently from run to run."""


def decode_packets(
    stream: av.VideoStream, packets: Iterable[tuple[int, av.Packet]], unneeded: Container[int] = (), threads: int = 1
) -> Iterator[Decoded]:
    """Images in display order. Those with `unneeded` timestamps are left out if no other is built on them.

    With several threads, it raises NeedsOneThread before it gives any image that damage may have touched.
    """
    codec = stream.codec_context
    if threads == 1 or codec.name not in THREADED_CODECS:
        codec.thread_count = 1
        yield from _with_damage(stream, packets, unneeded)
        return
    codec.thread_count, codec.thread_type = threads, "FRAME"
    with _LOG.listening():
        complaints = _LOG.counts[codec.name]
        try:
            for decoded in _with_damage(stream, packets, unneeded):
                if decoded.damaged or _LOG.counts[codec.name] > complaints:
                    raise NeedsOneThread
                yield decoded
        except av.FFmpegError:
            raise NeedsOneThread from None
        finally:
            # Closing the codec waits for its threads while it holds the GIL, which they need in order to log.
            codec.flush_buffers()
        if _LOG.counts[codec.name] > complaints:
            raise NeedsOneThread


def _with_damage(
    stream: av.VideoStream, packets: Iterable[tuple[int, av.Packet]], unneeded: Container[int]
) -> Iterator[Decoded]:
    reordered: set[int] = set()
    group: list[Decoded] = []
    damaged = False
    for decoded in _run_codec(stream, packets, unneeded, reordered):
        # Damage spreads forwards to the next keyframe, and back to the B-frames shown just before their reference.
        damaged = decoded.damaged or (damaged and not decoded.image.key_frame)
        decoded.damaged = damaged
        group.append(decoded)
        if decoded.timestamp not in reordered or len(group) > MAX_REORDERING:
            for member in group:
                member.damaged |= damaged
            yield from group
            group = []
    yield from group


def _run_codec(
    stream: av.VideoStream, packets: Iterable[tuple[int, av.Packet]], unneeded: Container[int], reordered: set[int]
) -> Iterator[Decoded]:
    """Adds to `reordered` the timestamps of frames that are shown before one that was decoded earlier."""
    codec = stream.codec_context
    codec.options = {"max_pixels": str(MAX_SIDE_PX**2)}
    threaded = codec.thread_count > 1
    by_dts = has_decode_times_only(stream)
    can_skip = not by_dts and _knows_unreferenced_frames(codec)
    failed: list[int] = []
    latest_packet = latest_frame = -(1 << 63)
    step = 1

    def with_timestamps(images: list[av.VideoFrame]) -> Iterator[Decoded]:
        nonlocal latest_frame, step
        for image in images:
            timestamp = image.dts if by_dts or image.pts is None else image.pts
            if timestamp is None:
                timestamp = latest_frame + step
            if timestamp <= latest_frame:
                continue
            # A keyframe makes up for the failures before it, but not for its own.
            broken = any(lost == timestamp if image.key_frame else lost <= timestamp for lost in failed)
            failed[:] = [lost for lost in failed if lost > timestamp]
            step, latest_frame = timestamp - latest_frame, timestamp
            yield Decoded(timestamp, image, broken or image.is_corrupt)

    for timestamp, packet in packets:
        if timestamp < latest_packet:
            reordered.add(timestamp)
        latest_packet = max(latest_packet, timestamp)
        if timestamp in unneeded and packet.is_disposable:
            continue
        codec.skip_frame = "NONREF" if can_skip and timestamp in unneeded else "DEFAULT"
        if packet.is_corrupt:
            failed.append(timestamp)
        try:
            images = codec.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            if threaded:
                raise
            failed.append(timestamp)
        else:
            yield from with_timestamps(images)
    with nullcontext() if threaded else suppress(av.InvalidDataError):
        yield from with_timestamps(codec.decode(None))


def _knows_unreferenced_frames(codec: av.VideoCodecContext) -> bool:
    """In HEVC, "non-reference" holds only within a temporal layer: a higher one may still need the frame."""
    if codec.name == "hevc":
        layers = HEVC_LAYERS.search(codec.extradata or b"")
        return layers is not None and not layers[1][0] & 0b1110
    return codec.name == "h264"


class _CodecLog(logging.Handler):
    """Counts FFmpeg's log messages by codec, and shows none.

    Threads may hand over a frame before it is marked corrupt, but not before the damage is logged. The log is the whole
    process's, so a damaged file may also send a sound one to a single thread, which costs only time.
    """

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()
        self._listeners = 0
        self._switching = threading.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        self.counts[record.name.removeprefix("libav.")] += 1

    @contextmanager
    def listening(self) -> Iterator[None]:
        with self._switching:
            self._listeners += 1
            logger = logging.getLogger("libav")
            logger.addHandler(self)
            logger.setLevel(logging.INFO)  # at which concealment is logged
            logger.propagate = False
            av.logging.set_skip_repeated(False)
            av.logging.set_level(av.logging.INFO)
        try:
            yield
        finally:
            with self._switching:
                self._listeners -= 1
                if not self._listeners:
                    av.logging.set_level(None)


_LOG = _CodecLog()
