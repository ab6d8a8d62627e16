"""Files that declare the rate at which they were filmed."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.video.card import HEIGHT, WIDTH, card, shown_time
from wildnav_data.video.decode import decode
from wildnav_data.video.probe import probe
from wildnav_format.errors import SourceError


def write(path, played_s, filmed_s=None, declared=None, sound_s=0):
    """A frame at each of the times `played_s`, which shows its time in `filmed_s`."""
    options = {"movflags": "use_metadata_tags"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=options) as container:
        if declared:
            container.metadata["com.android.capture.fps"] = str(declared)
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast", "g": "20"}, width=WIDTH, height=HEIGHT)
        stream.time_base = stream.codec_context.time_base = Fraction(1, 2400)
        if sound_s:
            sound = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, int(8000 * sound_s)), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*sound.encode(silence), *sound.encode()])
        for played, filmed in zip(played_s, played_s if filmed_s is None else filmed_s, strict=True):
            frame = av.VideoFrame.from_ndarray(card(filmed), "rgb24")
            frame.pts, frame.time_base = round(played * 2400), Fraction(1, 2400)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def assert_real_time(path, duration_s):
    info = probe(path)
    assert info.duration_s == pytest.approx(duration_s, rel=0.04)
    frames = list(decode(path, info, duration_s / 2, duration_s, 10))
    assert frames[0].t == pytest.approx(duration_s / 2, abs=0.11)
    assert [shown_time(frame) for frame in frames] == pytest.approx([frame.t for frame in frames], abs=0.02)


@pytest.mark.parametrize(
    ("name", "filmed_hz", "played_hz", "sound_s"),
    [
        ("a.mp4", 30, 15, 0),
        ("a.mkv", 30, 15, 0),
        ("a.mp4", 30, 15, 4),  # the sound was not slowed with it
        ("a.mp4", 240, 30, 4),  # as a phone slows it
        ("a.mp4", 5, 30, 0),
        ("a.mp4", 240, 240, 0),
    ],
)
def test_a_declared_speed_is_undone(tmp_path, name, filmed_hz, played_hz, sound_s):
    frames = np.arange(120)
    path = write(tmp_path / name, frames / played_hz, frames / filmed_hz, filmed_hz, sound_s)
    assert_real_time(path, 120 / filmed_hz)
    assert (probe(path).fps, probe(path).time_scale) == pytest.approx((filmed_hz, played_hz / filmed_hz), rel=0.01)


REAL_TIME = {
    "converted to a lower rate": (np.arange(120) / 30, 60, 4),
    "converted to a higher rate": (np.arange(240) / 60, 30, 4),
    "converted for the cinema, without sound": (np.arange(96) / 24, 30, 0),
    "short of a high rate": (np.arange(400) / 100, 120, 4),
    "slower in poor light": (np.r_[np.arange(30) / 30, 1 + np.arange(45) / 15], 30, 0),
    "nonsense": (np.arange(120) / 30, "nan", 0),
    "zero": (np.arange(120) / 30, "0.0", 0),
}


@pytest.mark.parametrize("case", REAL_TIME)
def test_a_tag_on_a_video_in_real_time_changes_nothing(tmp_path, case):
    times, declared, sound_s = REAL_TIME[case]
    assert_real_time(write(tmp_path / "a.mp4", times, None, declared, sound_s), 4)


def test_slow_motion_in_one_part_is_refused(tmp_path):
    times = np.r_[np.arange(60) / 240, 0.25 + np.arange(60) / 30]
    with pytest.raises(SourceError, match="only part of it is in slow motion"):
        probe(write(tmp_path / "a.mp4", times, declared=240))


def test_sonys_slow_motion_is_undone(tmp_path):
    path = write(tmp_path / "a.mp4", np.arange(120) / 25, np.arange(120) / 50)
    xml = b'<NonRealTimeMeta><VideoFrame videoCodec="AVC" captureFps="50.00p" formatFps="25p"/></NonRealTimeMeta>'
    boxes = struct.pack(">I4s4x", 12 + len(xml), b"xml ") + xml
    path.write_bytes(path.read_bytes() + struct.pack(">I4s4x", 12 + len(boxes), b"meta") + boxes)
    assert_real_time(path, 2.4)
