import os
import socket
from fractions import Fraction
from io import FileIO

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from tests.video.card import HEIGHT, WIDTH, card, shown_time
from tests.video.traits import write_with_trait
from wildnav_data.video.decode import decode
from wildnav_data.video.identity import content_id
from wildnav_data.video.probe import probe
from wildnav_format.errors import SourceError

WHOLE_FILES = {
    "index_last.mp4": {},
    "index_first.mp4": {"muxer_options": {"movflags": "faststart"}},
    "fragmented.mp4": {"muxer_options": {"movflags": "frag_keyframe+empty_moov"}, "options": {"g": "10"}},
    "plain.mkv": {},
    "live.mkv": {"muxer_options": {"live": "1"}},
    "vp8.webm": {"codec": "libvpx"},
    "plain.avi": {"codec": "mpeg4"},
    "plain.ts": {},
    "plain.m2ts": {},
    "plain.flv": {},
}
# Displayed width and height, seconds, frames per second.
FORMATS = {
    "android_portrait_4k60.mp4": (2160, 3840, 0.3, 60),
    "android_slowmo_vfr.mp4": (1280, 720, 0.066, 240),
    "av1.mp4": (1080, 720, 1, 30),
    "avchd_interlaced.MTS": (1920, 1080, 1.44, 25),
    "editlist_shift.mp4": (1920, 1080, 9, 30),
    "fragmented_wrong_duration.mp4": (1080, 720, 1, 30),
    "h264.mkv": (1080, 720, 1, 30),
    "hevc10_dolbyvision_rot90_editlist_vfr.mp4": (1080, 1920, 2.55, 30),
    "iphone14pro_hdr.MOV": (720, 1280, 0.11, 30),
    "nonsquare_start10s.mp4": (1137, 640, 4, 30),
    "pixel_vfr_two_video_tracks.mp4": (768, 1024, 2.1, 30),
    "vp9.webm": (320, 240, 2.73, 30),
}


def write_tracks(path, *tracks, audio=False):
    """Each track is (codec, scale, number of frames, is cover art)."""
    with av.open(str(path), "w") as container:
        streams = []
        for codec, scale, _, is_cover in tracks:
            stream = container.add_stream(codec, 30, width=int(WIDTH * scale), height=int(HEIGHT * scale))
            stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            if is_cover:
                stream.disposition = av.stream.Disposition.attached_pic
            streams.append(stream)
        if audio:
            sound = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            container.mux(sound.encode(silence) + sound.encode())
        for stream, (_, _, count, _) in zip(streams, tracks, strict=True):
            for index in range(count):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(card(index / 30), format="rgb24")))
            container.mux(stream.encode())
    return path


@pytest.mark.parametrize("name", FORMATS)
def test_real_formats_are_read(footage, name):
    path = footage / "formats" / name
    info = probe(path)
    assert (info.width, info.height) == FORMATS[name][:2]
    assert info.duration_s == pytest.approx(FORMATS[name][2], abs=0.04)
    assert info.fps == pytest.approx(FORMATS[name][3], rel=0.06)
    frames = list(decode(path, info, 0, 0.2, 10))
    assert (frames[0].t, frames[0].seconds) == (0, (0,))
    assert not any(frame.damaged for frame in frames)
    assert frames[0].rgb(640).shape[:2] == pytest.approx(
        np.array([info.height, info.width]) * 640 / max(info.width, info.height), abs=0.5
    )


@pytest.mark.parametrize("name", WHOLE_FILES)
def test_a_truncated_file_is_refused(tmp_path, name):
    path = write_with_trait(tmp_path / name, card, 2, **WHOLE_FILES[name])
    assert probe(path).duration_s == pytest.approx(2, abs=0.01)
    data = path.read_bytes()
    for share in (0.3, 0.6, 0.9):
        path.write_bytes(data[: int(len(data) * share) | 1])
        with pytest.raises(SourceError, match="truncated"):
            probe(path)


@pytest.mark.parametrize("name", ["index_last.mp4", "index_first.mp4"])
def test_little_but_the_index_of_an_mp4_is_read(tmp_path, monkeypatch, name):
    noise = np.random.default_rng(0).integers(0, 255, (40, HEIGHT, WIDTH, 3), np.uint8)
    path = write_with_trait(tmp_path / name, lambda t: noise[round(t * 30) % 40], 10, **WHOLE_FILES[name])
    counts = []

    class CountingFile(FileIO):
        def read(self, count):
            counts.append(count)
            return super().read(count)

    monkeypatch.setattr("wildnav_data.video.files.FileIO", CountingFile)
    assert probe(path).duration_s == 10
    assert 0 < sum(counts) < path.stat().st_size / 4


def test_a_wrong_header_is_not_believed(tmp_path):
    path = write_with_trait(tmp_path / "card.mp4", card, 3, "wrong_header")
    with av.open(path) as container:
        assert container.duration / av.time_base < 1.1
    assert probe(path).duration_s == 3


def test_data_after_the_video_is_no_truncation(tmp_path):
    path = write_with_trait(tmp_path / "card.mp4", card, 1)
    path.write_bytes(path.read_bytes() + b"a trailer that the phone appended")
    assert probe(path).duration_s == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>403 Forbidden</html>", "not a video"),
        (np.random.default_rng(0).bytes(100_000), "not a video"),
        (bytes(100_000), "not a video"),
    ],
    ids=["empty", "page", "noise", "zeros"],
)
def test_what_is_not_video_is_named(tmp_path, content, cause):
    (tmp_path / "walk.mp4").write_bytes(content)
    with pytest.raises(SourceError, match=cause):
        probe(tmp_path / "walk.mp4")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SourceError, match="does not exist"):
        probe(tmp_path / "walk.mp4")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "AVIF", "one frame"])
def test_an_image_is_named(tmp_path, kind):
    path = tmp_path / "photo.mp4"
    if kind == "one frame":
        write_with_trait(path, card, 1 / 30)
    else:
        Image.fromarray(card(0)).save(path, kind)
    with pytest.raises(SourceError, match="an image"):
        probe(path)


@pytest.mark.parametrize("tracks", [[], [("mjpeg", 1, 1, True)]], ids=["plain", "with cover art"])
def test_audio_is_named(tmp_path, tracks):
    with pytest.raises(SourceError, match="only audio"):
        probe(write_tracks(tmp_path / "song.mp4", *tracks, audio=True))


@pytest.mark.parametrize(
    "other",
    [("mjpeg", 2, 1, True), ("mpeg4", 2, 2, False), ("mpeg4", 0.5, 30, False)],
    ids=["cover art", "stills", "preview"],
)
def test_the_main_track_is_chosen(tmp_path, other):
    path = write_tracks(tmp_path / "two.mp4", other, ("mpeg4", 1, 30, False), audio=True)
    info = probe(path)
    assert (info.width, info.duration_s) == (WIDTH, 1)
    assert [shown_time(frame) for frame in decode(path, info, 0.5, 0.7, 10)] == [0.5, 0.6]


def test_playlists_open_nothing_else(tmp_path, monkeypatch):
    write_with_trait(tmp_path / "private.ts", card, 1)
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in ("private.ts", f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"):
            for text in (
                f"ffconcat version 1.0\nfile {target}\n",
                f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n",
            ):
                for name in ("walk.mp4", "walk.m3u8"):
                    (tmp_path / name).write_text(text)
                    with pytest.raises(SourceError, match="not a video"):
                        probe(tmp_path / name)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("name", ["100%d [red] 東京.mp4", "walk.jpg", "no suffix"])
def test_the_name_does_not_matter(tmp_path, name):
    assert probe(write_with_trait(tmp_path / "a.mp4", card, 1).rename(tmp_path / name)).duration_s == 1


@pytest.mark.parametrize("size", [(8200, 32), (30, 30)])
def test_a_size_past_the_limits_is_refused(tmp_path, size):
    with pytest.raises(SourceError, match=f"{size[0]}x{size[1]}.*32 to 8192"):
        probe(write_with_trait(tmp_path / "a.mp4", lambda t: cv2.resize(card(t), size), 0.1))


@pytest.mark.parametrize("muxer_options", [{}, {"live": "1"}], ids=["stated", "not stated"])
def test_a_duration_past_the_limit_is_refused(tmp_path, muxer_options):
    path = write_with_trait(
        tmp_path / "a.mkv", card, 25 * 3600, fps=Fraction(1, 900), options={"bf": "0"}, muxer_options=muxer_options
    )
    with pytest.raises(SourceError, match="24 hours"):
        probe(path)


@pytest.mark.parametrize(("seconds", "fps"), [(3, 30), (30, 1)])
def test_recordings_joined_end_to_end_are_refused(tmp_path, seconds, fps):
    path = write_with_trait(tmp_path / "a.ts", card, seconds, fps=fps, options={"bf": "0"})
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(SourceError, match="clock jumps back"):
        probe(path)


@pytest.mark.parametrize(("size", "hours", "limit"), [((8200, 32), 1, "8192"), ((64, 48), 25, "24 hours")])
def test_a_large_file_past_a_limit_is_refused_before_it_is_read(tmp_path, size, hours, limit):
    images, slow = lambda t: cv2.resize(card(t), size), {"fps": Fraction(1, 900), "options": {"bf": "0"}}
    path = write_with_trait(tmp_path / "a.mkv", images, hours * 3600, **slow)
    os.truncate(path, 501_000_000)
    with pytest.raises(SourceError, match=limit):
        content_id(path)
