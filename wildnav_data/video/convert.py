"""Turn decoded frames into upright arrays of the size asked for.

HLG and PQ are tone-mapped to sRGB, by the curves of ITU-R BT.2100 and the reference white of BT.2408.
"""

import re
from functools import cache
from threading import Lock

import av
import av.filter
import numpy as np
from av.video.reformatter import ColorRange

from wildnav_data.video.info import WHOLE, VideoInfo
from wildnav_format.errors import SourceError

# By their numbers in ITU-T H.273. Some encoders write 0 (RGB) or 3 (reserved) where they mean 2 (unspecified).
MATRICES = {1: "bt709", 4: "fcc", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 9: "bt2020nc", 10: "bt2020nc"}
UNSPECIFIED = (0, 2, 3)
# FFmpeg widens these kernels with the reduction, so neither aliases. Grey gets the smoother one, as tracking prefers.
GREY_SCALING = "bilinear"
RGB_SCALING = "area+full_chroma_int+accurate_rnd"

PLANAR_YUV = re.compile(r"yuv[aj]?4\d\dp(\d+le)?")

PQ, HLG = 16, 18  # transfer characteristics, as numbered in ITU-T H.273
REFERENCE_WHITE_NITS = 203
HLG_PEAK_NITS = 1000
HLG_SYSTEM_GAMMA = 1.2
# Light up to this share of reference white is kept as it is; the rest is squeezed into what remains.
KNEE = 0.4
BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
BT709_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
LEVELS = 1 << 16


class Converter:
    """Crops, scales and converts in one pass over the source; all else is done on the small result. Thread-safe."""

    def __init__(self, info: VideoInfo) -> None:
        self._info = info
        self._graphs: dict[tuple[object, ...], av.filter.Graph] = {}
        self._lock = Lock()

    def grey(self, image: av.VideoFrame, width: int, height: int) -> np.ndarray:
        is_plain = PLANAR_YUV.fullmatch(image.format.name) and image.planes[0].line_size > 0
        if is_plain and width * height < image.width * image.height:
            return self._reduced_luma(image, width, height)
        if image.color_trc in (HLG, PQ):
            luma = self._scale(image, width, height, "gray16le", GREY_SCALING)
            return grey_by_level(image.color_trc).take(luma)
        return self._scale(image, width, height, "gray", GREY_SCALING)

    def rgb(self, image: av.VideoFrame, long_side: int) -> np.ndarray:
        scale = long_side / max(self._info.width, self._info.height)
        width, height = max(1, round(self._info.width * scale)), max(1, round(self._info.height * scale))
        if image.color_trc in (HLG, PQ):
            # Planar, because FFmpeg 8 garbles colours in packed 16-bit RGB with full chroma interpolation.
            return tone_map(self._scale(image, width, height, "gbrp16le", RGB_SCALING), image.color_trc)
        return self._scale(image, width, height, "rgb24", RGB_SCALING)

    def _reduced_luma(self, image: av.VideoFrame, width: int, height: int) -> np.ndarray:
        """The quick way to grey for what cameras record. The tracker asks for ten of these a second."""
        from wildnav_data.video.resample import reduce_plane  # probing does without Numba

        layout, luma, bits = self._info.layout, image.planes[0], image.format.components[0].bits
        plane = np.frombuffer(memoryview(luma), np.uint8 if bits == 8 else np.uint16).reshape(image.height, -1)
        rows = range(layout.bottom_field_first, image.height, 2) if image.interlaced_frame else range(image.height)
        is_full = image.color_range == ColorRange.JPEG or image.format.name.startswith("yuvj")
        size = (height, width) if layout.transpose else (width, height)
        table = _grey_by_luma(bits, is_full, image.color_trc)
        rows, columns = rows[layout.crop.rows(len(rows))], range(image.width)[layout.crop.columns(image.width)]
        return self._upright(reduce_plane(plane, bits, rows, columns, *size, table))

    def _scale(self, image: av.VideoFrame, width: int, height: int, pixel_format: str, flags: str) -> np.ndarray:
        layout = self._info.layout
        if layout.transpose:
            width, height = height, width
        filters = (
            *self._cuts(image),
            # The scaler refuses some transfer curves, although it is not asked to apply them.
            ("setparams", f"colorspace={_colour_matrix(image)}:color_trc=unknown:color_primaries=unknown"),
            ("scale", f"{width}:{height}:flags={flags}:out_range=full"),
            ("format", pixel_format),
        )
        # Size, format and colour can all change in the middle of a video.
        key = (image.width, image.height, image.format.name, image.colorspace, image.color_range, filters)
        with self._lock:
            if key not in self._graphs:
                self._graphs[key] = _build_graph(image, filters)
            self._graphs[key].vpush(image)
            pixels = self._graphs[key].vpull().to_ndarray()
        return self._upright(pixels)

    def _upright(self, pixels: np.ndarray) -> np.ndarray:
        layout = self._info.layout
        if layout.transpose:
            pixels = pixels.swapaxes(0, 1)
        return np.ascontiguousarray(pixels[:: -1 if layout.flip_y else 1, :: -1 if layout.flip_x else 1])

    def _cuts(self, image: av.VideoFrame) -> list[tuple[str, str]]:
        layout = self._info.layout
        cuts = []
        if image.interlaced_frame:
            # The two fields show different moments, and the frame's time is that of the first.
            cuts.append(("field", "bottom" if layout.bottom_field_first else "top"))
        if layout.crop != WHOLE:
            left, top, right, bottom = (f"round(i{side}*{at})" for side, at in zip("whwh", layout.crop, strict=True))
            cuts.append(("crop", f"{right}-{left}:{bottom}-{top}:{left}:{top}:exact=1"))
        return cuts


def _colour_matrix(image: av.VideoFrame) -> str:
    """An untagged video is read as players read it, by its size."""
    if image.format.is_rgb:
        return "gbr"
    if image.colorspace in MATRICES:
        return MATRICES[image.colorspace]
    if image.colorspace not in UNSPECIFIED:
        raise SourceError("its colours are in an unsupported encoding, such as ICtCp; export it as BT.709 or HLG")
    if image.color_trc in (HLG, PQ):
        return "bt2020nc"
    short_side, long_side = sorted((image.width, image.height))
    return "bt709" if long_side >= 1280 or short_side > 576 else "smpte170m"


def _build_graph(image: av.VideoFrame, filters: tuple[tuple[str, str], ...]) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{image.width}x{image.height}",
        pix_fmt=image.format.name,
        time_base="1/1000",
        colorspace=_colour_matrix(image),
        range=str(int(image.color_range)),
    )
    graph.link_nodes(source, *(graph.add(name, options) for name, options in filters), graph.add("buffersink"))
    graph.configure()
    return graph


def tone_map(rgb16: np.ndarray, transfer: int) -> np.ndarray:
    """8-bit sRGB from 16-bit BT.2020 signal values."""
    light = _light_by_level(transfer).take(rgb16)
    if transfer == HLG:
        gain = (light @ BT2020_LUMINANCE) ** (HLG_SYSTEM_GAMMA - 1) * (HLG_PEAK_NITS / REFERENCE_WHITE_NITS)
        light *= gain[..., None]
    light = np.maximum(light @ BT709_FROM_BT2020.T, 0)
    # Each channel on its own, so that highlights fade to white as they do in an ordinary camera.
    excess = np.maximum(light - KNEE, 0)
    light -= excess * excess / (excess + (1 - KNEE))
    return _srgb_by_level().take((light * (LEVELS - 1)).astype(np.uint16))


@cache
def _grey_by_luma(bits: int, is_full_range: bool, transfer: int) -> np.ndarray:
    """The 8-bit grey of each luma value, once that is shifted up to 16 bits."""
    black, white = (0, LEVELS - (LEVELS >> bits)) if is_full_range else (16 << 8, 235 << 8)
    signal = np.clip((np.arange(LEVELS) - black) / (white - black), 0, 1)
    if transfer in (HLG, PQ):
        return grey_by_level(transfer)[np.round(signal * (LEVELS - 1)).astype(int)]
    return np.round(255 * signal).astype(np.uint8)


@cache
def grey_by_level(transfer: int) -> np.ndarray:
    """The 8-bit grey of each 16-bit luma value. Cutting PQ to 8 bits directly would halve its contrast."""
    ramp = np.arange(LEVELS, dtype=np.uint16)
    return tone_map(np.stack([ramp] * 3, axis=-1), transfer)[:, 1].copy()


@cache
def _light_by_level(transfer: int) -> np.ndarray:
    """PQ gives displayed light, as a share of reference white. HLG gives the scene's light, from 0 to 1."""
    signal = np.linspace(0, 1, LEVELS)
    if transfer == HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light = nits / REFERENCE_WHITE_NITS
    return light.astype(np.float32)


@cache
def _srgb_by_level() -> np.ndarray:
    light = np.linspace(0, 1, LEVELS)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.round(255 * signal).astype(np.uint8)
