"""Encodes frames as an H.264 video that any player shows."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

BT709 = 1
# A video's id depends on its bytes. x264's depend on the thread count, and with AVX-512 vary from call to call.
X264_OPTIONS = {"preset": "veryfast", "crf": "20", "threads": "1", "x264-params": "cpu-independent=1"}


def write_video(path: Path, rgb_frames: Iterable[np.ndarray], fps: float, ending: bytes = b"") -> None:
    """Write an MP4 file, which appears only once it is whole. An odd last row or column is left out."""
    unfinished = path.with_name(f".{path.name}.part")
    try:
        with unfinished.open("wb") as file, av.open(file, "w", format="mp4") as container:
            stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), X264_OPTIONS)
            codec = stream.codec_context
            codec.colorspace = codec.color_primaries = codec.color_trc = BT709
            codec.color_range = ColorRange.MPEG
            reformatter = VideoReformatter()
            for index, rgb in enumerate(rgb_frames):
                height, width = rgb.shape[0] // 2 * 2, rgb.shape[1] // 2 * 2
                if index == 0:
                    codec.width, codec.height = width, height
                frame = reformatter.reformat(
                    av.VideoFrame.from_ndarray(rgb[:height, :width], format="rgb24"),
                    format="yuv420p",
                    dst_colorspace=Colorspace.ITU709,
                    dst_color_range=ColorRange.MPEG,
                    threads=1,
                )
                frame.pts = index
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        with unfinished.open("ab") as file:
            file.write(ending)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
