"""Open a file with FFmpeg, and read a track's packets."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from typing import cast

import av
from av.container import InputContainer

from wildnav_data.io.paths import Location
from wildnav_data.video.files import Mp4Index, check_whole, is_mp4, is_painted, open_file
from wildnav_format.errors import SourceError

VIDEO_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv"
# Recognised only so that the error can say what the file is.
OTHER_FORMATS = "mp3,aac,wav,flac,jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,tiff_pipe,gif,apng,h264,hevc"
# Playlists and concat scripts name other files and addresses. Neither those formats nor any protocol is allowed.
OPEN_OPTIONS = {"format_whitelist": f"{VIDEO_FORMATS},{OTHER_FORMATS}", "protocol_whitelist": "none"}
# No encoder reorders frames this far.
JUMP_S = 20


@contextmanager
def open_container(path: Location, *, check: bool = False, times_only: bool = False) -> Iterator[InputContainer]:
    """With `check`, a file that is empty, cut short or painted on is refused.

    With `times_only`, the packets of an MP4 or MOV file are blank, and only its index is read.
    """
    with open_file(path) as file:
        if check:
            if is_painted(file):
                raise SourceError("`wildnav predict` or `rollout` has painted paths on it; give the footage itself")
            check_whole(file)
        file.name = "video"  # so that the content decides the format, and the suffix does not
        source, options = file, OPEN_OPTIONS
        if times_only and is_mp4(file):
            # A parser would look for keyframes in the blank packets.
            source, options = cast(FileIO, Mp4Index(file)), OPEN_OPTIONS | {"fflags": "+noparse"}
        source.seek(0)
        try:
            container = av.open(source, "r", container_options=options)
        except (av.FFmpegError, OSError):
            raise SourceError(
                "it is not a video, or its header is destroyed; give the recording itself, such as an MP4, MOV or MKV"
            ) from None
        with container:
            try:
                yield container
            except av.FFmpegError as error:
                raise SourceError(f"it cannot be read ({error.strerror}); copy or export it again") from error


@contextmanager
def open_stream(path: Location, index: int, *, times_only: bool = False) -> Iterator[av.VideoStream]:
    with open_container(path, times_only=times_only) as container:
        stream = container.streams[index]
        assert isinstance(stream, av.VideoStream)
        yield stream


def has_decode_times_only(stream: av.VideoStream) -> bool:
    """These formats store no presentation times, and FFmpeg's guesses are out of order with B-frames."""
    return stream.container.format.name in ("avi", "asf")


def read_packets(stream: av.VideoStream) -> Iterator[tuple[int, av.Packet]]:
    """Timestamps and packets from the current position on. A packet whose time is garbled comes marked corrupt."""
    container = stream.container
    assert isinstance(container, InputContainer) and stream.time_base
    by_dts = has_decode_times_only(stream)
    jump = int(JUMP_S / stream.time_base)
    before: int | None = None
    held: tuple[int, av.Packet] | None = None
    for packet in container.demux(stream):
        timestamp = packet.dts if by_dts or packet.pts is None else packet.pts
        if timestamp is None and held:
            timestamp = held[0]
        if timestamp is None or not packet.size:
            continue
        if held:
            if before is not None and abs(timestamp - before) <= jump < abs(held[0] - before):
                held[1].pts = held[1].dts = before
                held[1].is_corrupt = True
                held = before, held[1]
            yield held
            before = held[0]
        held = timestamp, packet
    if held:
        yield held
