"""The edits that uploaded walks have been through, each with what it does to time and to the boxes in the image."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import av
import cv2
import numpy as np

from wildnav_sim.encode import X264_OPTIONS

ZOOM_START_S = 14


def _window(left=0.0, top=0.0, width=1.0, height=1.0):
    """The affine map, between shares of the image, that fills the frame with this part of the original."""
    return np.array([[1 / width, 0, -left / width], [0, 1 / height, -top / height]])


def _magnified(factor):
    return _window(*[(1 - 1 / factor) / 2] * 2, *[1 / factor] * 2)


@dataclass(frozen=True)
class Edit:
    warp: Callable = lambda t, aspect: _window()
    """At a time, the affine map from the original to the edited image, both in shares of width and height."""
    size: Callable = lambda width, height: (width, height)
    finish: Callable = lambda rgb, t: rgb
    """What is done to the warped image. It keeps the boxes' places."""
    speed: float = 1.0
    is_declared: bool = False
    """The file says at what rate it was filmed."""

    def true_time(self, t):
        """The time in the original of a time in a right result."""
        return t if self.is_declared else t * self.speed

    def frame(self, rgb, t):
        height, width = rgb.shape[:2]
        size = np.array(self.size(width, height)) // 2 * 2
        warp = size[:, None] * self.warp(t, width / height) / [width, height, 1]
        warp[:, 2] += warp[:, :2].sum(axis=1) / 2 - 0.5  # OpenCV counts from the first pixel's centre
        return self.finish(cv2.warpAffine(rgb, warp, tuple(size), borderMode=cv2.BORDER_REPLICATE), t)

    def boxes(self, boxes_at, seconds, aspect):
        """What a detector would find at these whole seconds, given a function from the original's time to its boxes."""
        found = {}
        for second in seconds:
            t, found[second] = self.true_time(second), []
            for one in boxes_at(t):
                corners = np.array([(x, y, 1) for x in one.box[::2] for y in one.box[1::2]]) @ self.warp(t, aspect).T
                low, high = np.clip(corners.min(axis=0), 0, 1), np.clip(corners.max(axis=0), 0, 1)
                if (high - low > 0.005).all():
                    found[second].append(replace(one, box=(*map(float, low), *map(float, high))))
        return found

    def write(self, out, frame_at, duration_s, fps=10):
        """`frame_at` gives the original's image at any time. The file has `fps` frames for each of its own seconds."""
        with av.open(str(out), "w", format="mp4", options={"movflags": "use_metadata_tags"}) as container:
            if self.is_declared:
                container.metadata["com.android.capture.fps"] = f"{fps / self.speed:g}"
            stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), X264_OPTIONS)
            for index, t in enumerate(np.arange(round(duration_s * fps / self.speed)) * self.speed / fps):
                frame = av.VideoFrame.from_ndarray(self.frame(frame_at(t), t), format="rgb24")
                if not index:
                    stream.codec_context.width, stream.codec_context.height = frame.width, frame.height
                frame.pts = index
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return out


def zoom(factor, over_s=0.0, at_s=ZOOM_START_S):
    """In by this factor, or out if it is below 1. Over no time, it is a switch of lenses."""
    first = max(1 / factor, 1)

    def warp(t, _):
        done = np.clip((t - at_s) / over_s, 0, 1) if over_s else t >= at_s
        return _magnified(first * (1 + (factor - 1) * done))

    return Edit(warp)


def crop(left, top, width, height):
    """In shares of the image."""
    return Edit(lambda *_: _window(left, top, width, height), lambda w, h: (round(w * width), round(h * height)))


def stretch(factor):
    """Pixels this much too wide: 4/3 shows the middle 4:3 of a 16:9 image as 16:9, and 3/4 squeezes all into 4:3."""
    if factor < 1:
        return Edit(size=lambda width, height: (round(width * factor), height))
    return Edit(lambda *_: _window((1 - 1 / factor) / 2, 0, 1 / factor, 1))


def roll(angle_deg, over_s=0.0, at_s=0.0):
    """The camera turns about its axis, and stays so. The image is the middle square, which any quarter turn fills."""

    def warp(t, aspect):
        angle = math.radians(angle_deg) * (np.clip((t - at_s) / over_s, 0, 1) if over_s else t >= at_s)
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        turn *= [max(aspect, 1), max(1 / aspect, 1)]
        return np.column_stack([turn, 0.5 - turn.sum(axis=1) / 2])

    return Edit(warp, lambda *size: (min(size), min(size)))


def portrait_from(at_s):
    """From then on, only a 9:16 middle is shown, between black bars."""

    def finish(rgb, t):
        if t >= at_s:
            bar = round(rgb.shape[1] / 2 - rgb.shape[0] * 9 / 32)
            rgb[:, :bar] = rgb[:, -bar:] = 0
        return rgb

    return Edit(finish=finish)


def upside_down():
    return Edit(lambda *_: _window(1, 1, -1, -1))


def retimed(speed, is_declared=False):
    return Edit(speed=speed, is_declared=is_declared)


def stereo(axis=1, squeezed=False):
    """Side by side, or with `axis` 0 one above the other. The boxes are those of one eye's image."""

    def finish(rgb, _):
        pair = np.concatenate([rgb, rgb], axis)
        return cv2.resize(pair, rgb.shape[1::-1], interpolation=cv2.INTER_AREA) if squeezed else pair

    return Edit(finish=finish)


def blurred_fill(aspect=9 / 16):
    """The middle of the image, on an enlarged and blurred copy of itself. The boxes are those of the sharp part."""
    share = aspect * 9 / 16

    def finish(rgb, _):
        height, width = rgb.shape[:2]
        wide, shown = round(height * 8 / 9) * 2, round(height * share)
        middle = cv2.resize(rgb[(height - shown) // 2 :][:shown], (80, 45), interpolation=cv2.INTER_AREA)
        fill = cv2.resize(cv2.GaussianBlur(middle, (0, 0), 2), (wide, height))
        fill[:, (wide - width) // 2 :][:, :width] = rgb
        return fill

    return replace(crop((1 - share) / 2, 0, share, 1), finish=finish)
