import pytest

from tests.cli.command import wildnav
from tests.cli.stragglers import build_with_stragglers

pytest.importorskip("yt_dlp")


@pytest.mark.slow
def test_a_stalled_download_and_a_hung_video_hold_up_no_other(tmp_path):
    published, output = build_with_stragglers(tmp_path, "--workers", 2)
    assert published == {f"{number:03}.mp4" for number in range(1, 99)}
    assert "100 built" in output
    assert "100 videos" in wildnav("verify", tmp_path / "data")
