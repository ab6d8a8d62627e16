"""Ids, clips, and what is written."""

from itertools import pairwise

import numpy as np
import pytest

from tests.video.card import BARS, WIDTH, card, shown_bars, shown_time
from wildnav_data.video.clips import plan_clips
from wildnav_data.video.decode import decode
from wildnav_data.video.identity import content_id
from wildnav_data.video.probe import probe
from wildnav_data.video.settings import VideoSettings
from wildnav_format.errors import SourceError
from wildnav_format.images import decode_jpeg, encode_jpeg
from wildnav_sim.encode import write_video


def test_the_id_depends_on_every_byte_and_not_on_the_place(tmp_path):
    rng = np.random.default_rng(0)
    data = bytearray(rng.bytes(3_000_000))
    (tmp_path / "a.mp4").write_bytes(data)
    ids = {content_id(tmp_path / "a.mp4")}
    assert {content_id((tmp_path / "a.mp4").rename(tmp_path / "b.mov"))} == ids
    for at in rng.integers(len(data), size=5):
        data[at] ^= 1
        (tmp_path / "a.mp4").write_bytes(data)
        ids.add(content_id(tmp_path / "a.mp4"))
    assert [len(each) for each in ids] == [16] * 6
    with pytest.raises(SourceError, match="does not exist"):
        content_id(tmp_path / "gone.mp4")


@pytest.mark.parametrize(("duration_s", "count"), [(0.1, 1), (60, 1), (74, 1), (76, 2), (600.03, 10)])
def test_clips_tile_the_video(duration_s, count):
    clips = plan_clips(duration_s, VideoSettings())
    assert [clip.start_s for clip in clips] == [60 * index for index in range(count)]
    assert (clips[0].read_start_s, clips[-1].end_s, clips[-1].read_end_s) == (0, duration_s, duration_s)
    for earlier, later in pairwise(clips):
        assert earlier.read_end_s - 4 == earlier.end_s == later.start_s == later.read_start_s + 4


def test_a_written_video_and_its_jpegs_keep_time_and_colour(tmp_path):
    for name in ("a.mp4", "b.mp4"):
        write_video(tmp_path / name, (card(index / 20) for index in range(20)), 20)
    assert content_id(tmp_path / "a.mp4") == content_id(tmp_path / "b.mp4")
    frames = list(decode(tmp_path / "a.mp4", probe(tmp_path / "a.mp4"), 0, 1, 10))
    assert [shown_time(frame) for frame in frames] == [frame.t for frame in frames] == list(np.arange(10) / 10)
    assert abs(shown_bars(decode_jpeg(encode_jpeg(frames[0].rgb(WIDTH), 85))) - BARS).max() <= 8


def test_an_interrupted_write_leaves_no_file(tmp_path):
    def images():
        yield card(0)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / "a.mp4", images(), 30)
    assert not list(tmp_path.iterdir())
