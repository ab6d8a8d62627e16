import os
from dataclasses import dataclass

import numpy as np
import pytest

from wildnav_data.pipeline import cache as cache_module
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.runner import run_stages
from wildnav_data.pipeline.stage import VideoFile
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.pipelines import new_footage
from wildnav_data.stages.probe import Probe
from wildnav_format.errors import SourceError
from wildnav_format.schema import Video
from wildnav_sim.encode import write_video


@dataclass(frozen=True, slots=True)
class Result:
    arrays: list[np.ndarray]
    number: float
    missing: np.ndarray | None


@pytest.fixture
def cache(tmp_path):
    return Cache.at(str(tmp_path / "a::[cache]*"))


def test_arrays_come_back_exactly_and_writable(cache):
    random = np.random.default_rng(0)
    shapes, kinds = [(), (0, 3), (4,), (2, 3, 4)], ["?", "u1", "i8", "f2", "f4", "f8", "c16"]
    arrays = [np.array(random.normal(size=shape) + 9).astype(kind).T for shape in shapes for kind in kinds]
    cache.entry("v", "stage").save(Result([*arrays, np.array([np.nan, np.inf])], np.float32(0.5), None))
    loaded = cache.entry("v", "stage").load(Result)
    for got, wanted in zip(loaded.arrays, [*arrays, np.array([np.nan, np.inf])], strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
        assert got.flags.writeable
    assert (loaded.number, loaded.missing) == (0.5, None)


def test_a_damaged_entry_counts_as_absent(cache, tmp_path):
    entry = cache.entry("v", "stage")
    assert not entry.is_whole()
    entry.save(list(range(20)))
    (path,) = (path for path in tmp_path.rglob("*") if path.is_file())
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*flipped, *(whole[:length] for length in range(len(whole))), bytes(4), bytes(len(whole))]:
        path.write_bytes(damaged)
        assert not entry.is_whole()
    with pytest.raises(SourceError, match="run again"):
        entry.load(list[int])


def test_a_file_is_read_once_until_it_changes(cache, tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(cache_module, "content_id", lambda path: reads.append(path) or path.read_text())
    video = tmp_path / "walk.mp4"
    video.write_text("first")
    assert [cache.identify(video)[0] for _ in range(3)] == ["first"] * 3
    assert len(reads) == 1
    before = video.stat()
    (tmp_path / "new").write_text("other")
    os.utime(tmp_path / "new", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "new").replace(video)
    assert cache.identify(video)[0] == "other"


def test_a_file_that_changes_after_it_was_identified_leaves_nothing_under_the_old_id(cache, tmp_path):
    path = tmp_path / "walk.mp4"
    write_video(path, [np.full((48, 64, 3), 90, np.uint8)] * 10, 10)
    video_id, version = cache.identify(path)
    write_video(path, [np.full((48, 64, 3), 90, np.uint8)] * 20, 10)
    footage = new_footage(Video(video_id=video_id, source="a"), VideoFile(path, version), resolve_settings(), cache)
    with pytest.raises(SourceError, match="changed while"):
        run_stages(footage.stages(Probe), footage)
    assert not cache.holds(video_id)
