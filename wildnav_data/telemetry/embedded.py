"""Read the GPS track of an MP4 or MOV file, and the time at which a file says that it was made."""

import math
from contextlib import suppress

from av.container import InputContainer
from av.stream import Discard, Stream

from wildnav_data.io.paths import Location
from wildnav_data.telemetry.camm import camm_fixes, is_camm
from wildnav_data.telemetry.fixes import Fix
from wildnav_data.telemetry.gpmf import gpmf_fixes, is_gpmf
from wildnav_data.telemetry.gpx import parse_time
from wildnav_data.video.container import open_container

MAX_OVERHANG_S = 2.5


def read_embedded(path: Location, video_index: int) -> tuple[list[Fix], float | None]:
    """The fixes, on the file's own clock, and its creation in Unix time. No other track's data is read."""
    with open_container(path) as container:
        fixes: list[Fix] = []
        # Other containers would have to be read whole, and no camera puts these tracks there.
        for stream in container.streams.data if "mp4" in container.format.name else ():
            fixes = fixes or _track_fixes(container, stream, container.streams[video_index])
        with suppress(KeyError, ValueError):
            return fixes, parse_time(container.metadata["creation_time"])
        return fixes, None


def _track_fixes(container: InputContainer, stream: Stream, video: Stream) -> list[Fix]:
    """PyAV does not say what a data track holds, so its first packet does."""
    for each in container.streams:
        each.discard = Discard.default if each.index == stream.index else Discard.all
    fixes, read, stretch = [], None, 1.0
    container.seek(0)
    for packet in container.demux(stream):
        if packet.pts is None or not (payload := bytes(packet)):
            continue
        if not read and is_gpmf(payload):
            read, stretch = gpmf_fixes, _stretch(stream, video)
        if not (read := read or (camm_fixes if is_camm(payload) else None)):
            break
        unit_s = stretch * float(stream.time_base or 0)
        fixes += read(payload, packet.pts * unit_s, (packet.pts + (packet.duration or 0)) * unit_s)
    return fixes


def _stretch(gpmf: Stream, video: Stream) -> float:
    """A GoPro's track is as long as its video, unless the video's speed was changed and the track copied."""
    gpmf_s, video_s = (float((each.duration or 0) * (each.time_base or 0)) for each in (gpmf, video))
    is_edited = gpmf_s and video_s and not math.isclose(gpmf_s, video_s, rel_tol=0.05, abs_tol=MAX_OVERHANG_S)
    return video_s / gpmf_s if is_edited else 1.0
