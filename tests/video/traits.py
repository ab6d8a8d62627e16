"""Write images as a video file with one awkward trait. Read correctly, every such file shows the same thing."""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

# Matrix, primaries and transfer, as numbered in ITU-T H.273.
BT709, BT601, UNTAGGED, HLG, PQ = (1, 1, 1), (6, 6, 6), (2, 2, 2), (9, 9, 18), (9, 9, 16)
BT2020_FROM_BT709 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]], "f4")


@dataclass(frozen=True)
class Trait:
    turn_deg: int = 0  # counter-clockwise, as the player must turn it
    mirrored: bool = False
    variable_rate: bool = False
    gap_s: tuple[float, float] = (0, 0)
    colour: tuple[int, int, int] = BT709
    pixel_format: str = "yuv420p"
    full_range: bool = False
    first_field: str | None = None
    pixel_aspect: Fraction = Fraction(1)
    start_s: float = 0  # when negative, an edit list hides the frames before 0
    wrong_header: bool = False
    bars: tuple[float, float] = (0, 0)  # on each side, as shares of the image's width and height
    codec: str = "libx264"
    options: dict[str, str] = field(default_factory=dict)
    muxer_options: dict[str, str] = field(default_factory=dict)


TRAITS = {
    "clean": Trait(),
    "rotate_90": Trait(turn_deg=90),
    "rotate_180": Trait(turn_deg=180),
    "rotate_270": Trait(turn_deg=270),
    "mirror": Trait(mirrored=True),
    "mirror_rotate_90": Trait(turn_deg=90, mirrored=True),
    "variable_rate": Trait(variable_rate=True),
    "hlg": Trait(colour=HLG, pixel_format="yuv420p10le"),
    "pq": Trait(colour=PQ, pixel_format="yuv420p10le"),
    "bt601": Trait(colour=BT601),
    "untagged": Trait(colour=UNTAGGED),
    "full_range": Trait(full_range=True),
    "ten_bit": Trait(pixel_format="yuv420p10le"),
    "interlaced": Trait(first_field="top"),
    "interlaced_bottom_first": Trait(first_field="bottom"),
    "non_square": Trait(pixel_aspect=Fraction(4, 3)),
    "non_square_rotate_90": Trait(pixel_aspect=Fraction(4, 3), turn_deg=90),
    "start_offset": Trait(start_s=10),
    "edit_list": Trait(start_s=-0.5),
    "wrong_header": Trait(wrong_header=True),
    "letterbox": Trait(bars=(0, 1 / 6)),
    "pillarbox": Trait(bars=(1 / 6, 0)),
    "letterbox_rotate_90": Trait(bars=(0, 1 / 6), turn_deg=90),
}


def write_with_trait(
    path: Path, image_at: Callable[[float], np.ndarray], duration_s: float, trait="clean", fps=30, **changes
) -> Path:
    """`image_at(t)` gives upright RGB. The path's suffix picks the container; `changes` are fields of Trait."""
    trait = replace(TRAITS[trait], **changes)
    with av.open(str(path), "w", container_options=trait.muxer_options) as container:
        stream = None
        for t in _times(trait, duration_s, fps):
            frame = _stored_frame(trait, image_at, max(t, 0), fps)
            stream = stream or _add_stream(container, trait, frame, fps)
            frame.time_base = 1 / Fraction(fps).limit_denominator(1001)
            frame.pts = round((t + max(trait.start_s, 0)) / frame.time_base)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if trait.wrong_header:
        _falsify_durations(path)
    return path


def _times(trait, duration_s, fps) -> Iterator[float]:
    """A variable rate is full for the first third, then half, then uneven."""
    count = round(duration_s * fps)
    for index in range(round(min(trait.start_s, 0) * fps), count):
        dropped = index % 2 if index < 2 * count / 3 else index % 5 == 1
        if trait.variable_rate and count / 3 < index < count - 1 and dropped:
            continue
        if not trait.gap_s[0] < index / fps < trait.gap_s[1]:
            yield index / fps


def _add_stream(container, trait, frame, fps):
    options = {"preset": "superfast", "crf": "18"} if trait.codec in ("libx264", "libx265") else {}
    if trait.first_field:
        options["x264-params"] = "tff=1" if trait.first_field == "top" else "bff=1"
        options["field_order"] = "tt" if trait.first_field == "top" else "bb"
    stream = container.add_stream(trait.codec, Fraction(fps).limit_denominator(1001), options | trait.options)
    codec = stream.codec_context
    codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, trait.pixel_format
    codec.thread_count = 1
    codec.colorspace, codec.color_primaries, codec.color_trc = trait.colour
    codec.color_range = 2 if trait.full_range else 1
    codec.sample_aspect_ratio = trait.pixel_aspect
    if trait.turn_deg or trait.mirrored:
        stream.set_display_rotation(trait.turn_deg, hflip=trait.mirrored)
    return stream


def _stored_frame(trait, image_at, t, fps):
    rgb = image_at(t)
    if trait.first_field:
        later = slice(1 if trait.first_field == "top" else 0, None, 2)
        rgb = rgb.copy()
        rgb[later] = image_at(t + 0.5 / fps)[later]
    across, down = (2 * round(share * side / 2) for share, side in zip(trait.bars, rgb.shape[1::-1], strict=True))
    rgb = np.pad(rgb, ((down, down), (across, across), (0, 0)))
    rgb = np.ascontiguousarray(np.rot90(rgb[:, ::-1] if trait.mirrored else rgb, -trait.turn_deg // 90))
    if trait.pixel_aspect != 1:
        size = 2 * round(rgb.shape[1] / trait.pixel_aspect / 2), len(rgb)
        rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    if trait.colour in (HLG, PQ):
        source, matrix = av.VideoFrame.from_ndarray(_as_hdr(rgb, trait.colour), format="rgb48le"), "BT2020"
    else:
        source = av.VideoFrame.from_ndarray(rgb, format="rgb24")
        is_601 = trait.colour == BT601 or (trait.colour == UNTAGGED and min(rgb.shape[:2]) <= 576)
        matrix = "ITU601" if is_601 else "ITU709"
    frame = source.reformat(
        format=trait.pixel_format,
        dst_colorspace=matrix,
        dst_color_range="JPEG" if trait.full_range else "MPEG",
        threads=1,
    )
    frame.colorspace, frame.color_primaries, frame.color_trc = trait.colour
    return frame


def _as_hdr(rgb, colour):
    """sRGB placed in an HDR signal as ITU-R BT.2408 says, with white at 203 nits."""
    signal = np.arange(256, dtype="f4") / 255
    linear = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    nits = 203 * cv2.transform(linear[rgb], BT2020_FROM_BT709)
    if colour == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        signal = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        luminance = np.maximum(nits @ np.array([0.2627, 0.6780, 0.0593], "f4") / 1000, 1e-9)[..., None]
        scene = nits / 1000 * luminance ** (-0.2 / 1.2)
        a = 0.17883277
        logarithmic = a * np.log(np.maximum(12 * scene - (1 - 4 * a), 1e-9)) + 0.5 - a * math.log(4 * a)
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)
    return np.round(np.clip(signal, 0, 1) * 65535).astype(np.uint16)


def _falsify_durations(path):
    """Make the movie's and the track's headers of an MP4 claim a third of its length."""
    data = bytearray(path.read_bytes())
    for box in (b"mvhd", b"mdhd"):
        at = data.rindex(box) + 20
        (duration,) = struct.unpack_from(">I", data, at)
        struct.pack_into(">I", data, at, duration // 3)
    path.write_bytes(data)
