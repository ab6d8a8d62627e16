"""Turn decoded pictures into upright arrays of the size asked for."""

from threading import Lock

import av
import av.filter
import numpy as np

from wildnav_data.video import hdr
from wildnav_data.video.info import VideoInfo
from wildnav_format.errors import SourceError

# By their numbers in ITU-T H.273. Some encoders write 0 (RGB) or 3 (reserved) where they mean 2 (unspecified).
MATRICES = {1: "bt709", 4: "fcc", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 9: "bt2020nc", 10: "bt2020nc"}
UNSPECIFIED = (0, 2, 3)
# FFmpeg widens these kernels with the reduction, so neither aliases. Grey gets the smoother one, as tracking prefers.
GREY_SCALING = "bilinear"
RGB_SCALING = "area+full_chroma_int+accurate_rnd"


class Converter:
    """Crops, scales and converts in one pass over the source; all else is done on the small result. Thread-safe."""

    def __init__(self, info: VideoInfo) -> None:
        self._info = info
        self._graphs: dict[tuple[object, ...], av.filter.Graph] = {}
        self._lock = Lock()

    def grey(self, picture: av.VideoFrame, width: int, height: int) -> np.ndarray:
        if picture.color_trc in (hdr.HLG, hdr.PQ):
            luma = self._scale(picture, width, height, "gray16le", GREY_SCALING)
            return hdr.grey_by_level(picture.color_trc).take(luma)
        return self._scale(picture, width, height, "gray", GREY_SCALING)

    def rgb(self, picture: av.VideoFrame, long_side: int) -> np.ndarray:
        scale = long_side / max(self._info.width, self._info.height)
        width, height = max(1, round(self._info.width * scale)), max(1, round(self._info.height * scale))
        if picture.color_trc in (hdr.HLG, hdr.PQ):
            # Planar, because FFmpeg 8 garbles colours in packed 16-bit RGB with full chroma interpolation.
            return hdr.tone_map(self._scale(picture, width, height, "gbrp16le", RGB_SCALING), picture.color_trc)
        return self._scale(picture, width, height, "rgb24", RGB_SCALING)

    def _scale(self, picture: av.VideoFrame, width: int, height: int, pixel_format: str, flags: str) -> np.ndarray:
        layout = self._info.layout
        if layout.transpose:
            width, height = height, width
        filters = (
            *self._cuts(picture),
            # The scaler refuses some transfer curves, although it is not asked to apply them.
            ("setparams", f"colorspace={_colour_matrix(picture)}:color_trc=unknown:color_primaries=unknown"),
            ("scale", f"{width}:{height}:flags={flags}:out_range=full"),
            ("format", pixel_format),
        )
        # Size, format and colour can all change in the middle of a video.
        key = (picture.width, picture.height, picture.format.name, picture.colorspace, picture.color_range, filters)
        with self._lock:
            if key not in self._graphs:
                self._graphs[key] = _build_graph(picture, filters)
            self._graphs[key].vpush(picture)
            pixels = self._graphs[key].vpull().to_ndarray()
        if layout.transpose:
            pixels = pixels.swapaxes(0, 1)
        return np.ascontiguousarray(pixels[:: -1 if layout.flip_y else 1, :: -1 if layout.flip_x else 1])

    def _cuts(self, picture: av.VideoFrame) -> list[tuple[str, str]]:
        layout = self._info.layout
        cuts = []
        if picture.interlaced_frame:
            # The two fields show different moments, and the frame's time is that of the first.
            cuts.append(("field", "bottom" if layout.bottom_field_first else "top"))
        if layout.bar_x or layout.bar_y:
            cuts.append(("crop", f"iw-2*round(iw*{layout.bar_x}):ih-2*round(ih*{layout.bar_y}):exact=1"))
        return cuts


def _colour_matrix(picture: av.VideoFrame) -> str:
    """An untagged video is read as players read it, by its size."""
    if picture.format.is_rgb:
        return "gbr"
    if picture.colorspace in MATRICES:
        return MATRICES[picture.colorspace]
    if picture.colorspace not in UNSPECIFIED:
        raise SourceError("its colours are in an unsupported encoding, such as ICtCp; export it as BT.709 or HLG")
    if picture.color_trc in (hdr.HLG, hdr.PQ):
        return "bt2020nc"
    short_side, long_side = sorted((picture.width, picture.height))
    return "bt709" if long_side >= 1280 or short_side > 576 else "smpte170m"


def _build_graph(picture: av.VideoFrame, filters: tuple[tuple[str, str], ...]) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{picture.width}x{picture.height}",
        pix_fmt=picture.format.name,
        time_base="1/1000",
        colorspace=_colour_matrix(picture),
        range=str(int(picture.color_range)),
    )
    graph.link_nodes(source, *(graph.add(name, options) for name, options in filters), graph.add("buffersink"))
    graph.configure()
    return graph
