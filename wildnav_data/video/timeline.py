"""The times of a track's packets, read without decoding them."""

from array import array
from contextlib import suppress
from dataclasses import dataclass

import av
import numpy as np

from wildnav_data.video.container import JUMP_S, read_packets
from wildnav_data.video.decoder import MAX_REORDERING
from wildnav_data.video.files import truncated
from wildnav_data.video.info import MAX_DURATION_S, too_long
from wildnav_format.errors import SourceError


@dataclass(frozen=True, slots=True)
class Timeline:
    timestamps: np.ndarray  # sorted, without those that an edit list hides
    keyframes: list[int]

    def usual_step(self) -> float:
        """A mean, because Matroska rounds times to milliseconds; of the steps near the median, because of gaps."""
        steps = np.sort(np.diff(self.timestamps))
        median = steps[(len(steps) - 1) // 2]
        return float(steps[abs(steps - median) <= median / 4].mean())


def read_timeline(stream: av.VideoStream) -> Timeline:
    assert stream.time_base
    longest = int(MAX_DURATION_S / stream.time_base)
    timestamps, keyframes = array("q"), []
    ends_short = False
    for timestamp, packet in read_packets(stream):
        ends_short = packet.is_corrupt
        if packet.is_discard:
            continue
        timestamps.append(timestamp)
        if timestamp - timestamps[0] > longest:
            raise too_long()
        if packet.is_keyframe:
            keyframes.append(timestamp)
    if ends_short:
        raise truncated()
    in_file_order = np.frombuffer(timestamps, np.int64)
    if _clock_restarts(in_file_order, int(JUMP_S / stream.time_base)):
        raise SourceError("its clock jumps back, as in recordings joined end to end; give them separately")
    return Timeline(np.unique(in_file_order), keyframes)


def _clock_restarts(timestamps: np.ndarray, jump: int) -> bool:
    """A long step back, or a short one that lasts: B-frames also step back, but only for a few packets."""
    block = 2 * MAX_REORDERING
    medians = np.median(timestamps[: len(timestamps) // block * block].reshape(-1, block), axis=1)
    return bool((np.diff(timestamps) < -jump).any() or (np.diff(medians) <= 0).any())


def check_claimed_duration(container: av.container.InputContainer, stream: av.VideoStream) -> None:
    """If the header claims too much, one seek settles it; reading such a file up to the limit would take minutes."""
    if (container.duration or 0) / av.time_base <= MAX_DURATION_S:
        return
    assert stream.time_base
    limit = (stream.start_time or 0) + int(MAX_DURATION_S / stream.time_base)
    with suppress(av.FFmpegError):
        container.seek(limit, stream=stream)
        if any(timestamp > limit for timestamp, _ in read_packets(stream)):
            raise too_long()
