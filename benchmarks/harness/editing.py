"""Makes new clips out of old ones."""

import bisect
import math

import av
import cv2

from wildnav_data.video.decode import decode
from wildnav_data.video.probe import probe


def player(video, long_side=640, rate_hz=10, start_s=0.0, length_s=math.inf):
    """A function from a time to the video's nearest frame, and the video's length."""
    info = probe(video)
    end_s = min(start_s + length_s, info.duration_s)
    frames = [(frame.t, frame.rgb(long_side)) for frame in decode(video, info, start_s, end_s, rate_hz)]
    return lambda t: frames[min(bisect.bisect(frames, t - 0.5 / rate_hz, key=lambda f: f[0]), len(frames) - 1)][1], (
        info.duration_s
    )


def spliced(pieces, size=(640, 360), fps=10):
    """The frames of (frame_at, start_s, end_s) pieces, joined by hard cuts."""
    for frame_at, start_s, end_s in pieces:
        for frame in range(round(start_s * fps), round(end_s * fps)):
            yield cv2.resize(frame_at(frame / fps), size, interpolation=cv2.INTER_AREA)


def looped(video, out, seconds):
    """The video repeated to about this length, without encoding it again."""
    duration_s = probe(video).duration_s
    with av.open(str(out), "w") as target:
        stream = None
        for turn in range(round(seconds / duration_s)):
            with av.open(str(video)) as source:
                stream = stream or target.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.dts is not None:
                        shift = round(turn * duration_s / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        target.mux(packet)
    return out
