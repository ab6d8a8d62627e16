"""Web videos through the real command: what is left of them, and when they are fetched again."""

import os
import shutil
import time

import pytest

from tests.cli.command import QUICK, table, wildnav
from tests.cli.stragglers import build_with_stragglers
from tests.video.site import serving

pytest.importorskip("yt_dlp")


def downloads(built):
    head = (built.videos / "long.mp4").read_bytes()[:2000]
    return [path for path in built.cache.rglob("*") if path.is_file() and path.read_bytes().startswith(head)]


@pytest.mark.slow
def test_corrections_run_from_the_cached_stages_and_a_changed_video_is_refused(unbuilt, tmp_path):
    (tmp_path / "site").mkdir()
    served = shutil.copy(unbuilt.videos / "long.mp4", tmp_path / "site")
    with serving(tmp_path / "site") as site:
        url = f"{site.url}/long.mp4"
        unbuilt.build(url, *QUICK, *unbuilt.options, "--workers", 1)
        assert site.asked and downloads(unbuilt) == []

        site.asked.clear()
        unbuilt.build(url, "--camera-height", 1.6, "--fov", 74, "--workers", 1)
        rows = unbuilt.rows()
        assert (site.asked, [row["camera_height_m"] for row in table(rows, "videos")]) == ([], [1.6])

        shutil.rmtree(unbuilt.cache)
        shutil.copy(next(unbuilt.videos.glob("*/*.mp4")), served)
        assert "the site now gives another" in unbuilt.build(url, "--camera-height", 1.7, status=1)
        assert unbuilt.rows() == rows


@pytest.mark.skipif(os.name == "nt", reason="uses signals")
def test_a_killed_build_leaves_no_download(unbuilt):
    with serving(unbuilt.videos) as site:
        fault = ["os.rename", "/data/dataset.json", "kill"]
        unbuilt.build(f"{site.url}/long.mp4", *QUICK, *unbuilt.options, "--workers", 1, fault=fault, status=-9)
        assert site.asked
    deadline = time.monotonic() + 60
    while list(unbuilt.cache.glob("temporary/*")) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert downloads(unbuilt) == []


@pytest.mark.slow
def test_a_stalled_download_and_a_hung_video_hold_up_no_other(tmp_path):
    published, output = build_with_stragglers(tmp_path, "--workers", 2)
    assert published == {f"{number:03}.mp4" for number in range(1, 99)}
    assert "100 built" in output
    assert "100 videos" in wildnav("verify", tmp_path / "data")
