"""The times of a track's packets, read without decoding them."""

from array import array
from contextlib import suppress
from dataclasses import dataclass

import av
import numpy as np

from wildnav_data.video.container import JUMP_S, read_packets
from wildnav_data.video.decoder import LONGEST_REORDERING
from wildnav_data.video.limits import LONGEST_S, too_long
from wildnav_data.video.truncation import truncated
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
    longest = int(LONGEST_S / stream.time_base)
    stamps, keyframes = array("q"), []
    ends_short = False
    for stamp, packet in read_packets(stream):
        ends_short = packet.is_corrupt
        if packet.is_discard:
            continue
        stamps.append(stamp)
        if stamp - stamps[0] > longest:
            raise too_long()
        if packet.is_keyframe:
            keyframes.append(stamp)
    if ends_short:
        raise truncated()
    in_file_order = np.frombuffer(stamps, np.int64)
    if _clock_restarts(in_file_order, int(JUMP_S / stream.time_base)):
        raise SourceError("its clock jumps back, as in recordings joined end to end; give them separately")
    return Timeline(np.unique(in_file_order), keyframes)


def _clock_restarts(stamps: np.ndarray, jump: int) -> bool:
    """A long step back, or a short one that lasts: B-frames also step back, but only for a few packets."""
    block = 2 * LONGEST_REORDERING
    medians = np.median(stamps[: len(stamps) // block * block].reshape(-1, block), axis=1)
    return bool((np.diff(stamps) < -jump).any() or (np.diff(medians) <= 0).any())


def check_claimed_duration(container: av.container.InputContainer, stream: av.VideoStream) -> None:
    """If the header claims too much, one seek settles it; reading such a file up to the limit would take minutes."""
    if (container.duration or 0) / av.time_base <= LONGEST_S:
        return
    assert stream.time_base
    limit = (stream.start_time or 0) + int(LONGEST_S / stream.time_base)
    with suppress(av.FFmpegError):
        container.seek(limit, stream=stream)
        if any(stamp > limit for stamp, _ in read_packets(stream)):
            raise too_long()
