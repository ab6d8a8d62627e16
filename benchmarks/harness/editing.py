"""Makes new clips out of old ones."""

import bisect

import cv2

from wildnav_data.video.decode import decode
from wildnav_data.video.probe import probe


def player(video, long_side=640, rate_hz=10):
    """A function from a time to the video's nearest picture, and the video's length."""
    info = probe(video)
    frames = [(frame.t, frame.rgb(long_side)) for frame in decode(video, info, 0, info.duration_s, rate_hz)]
    return lambda t: frames[min(bisect.bisect(frames, t - 0.5 / rate_hz, key=lambda f: f[0]), len(frames) - 1)][1], (
        info.duration_s
    )


def spliced(pieces, size=(640, 360), fps=10):
    """The frames of (picture_at, start_s, end_s) pieces, joined by hard cuts."""
    for picture_at, start_s, end_s in pieces:
        for frame in range(round(start_s * fps), round(end_s * fps)):
            yield cv2.resize(picture_at(frame / fps), size, interpolation=cv2.INTER_AREA)
