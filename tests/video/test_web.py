"""What yt-dlp is asked. Whole downloads are tested with the pipeline."""

import threading
from contextlib import closing

import pytest

from tests.video.site import serving
from wildnav_data.video.web import Site
from wildnav_format.errors import SourceError

pytest.importorskip("yt_dlp")

PAGE = """<html><script type="application/ld+json">{"@context": "https://schema.org", "@type": "VideoObject",
"name": "A walk", "duration": "PT%dH", "contentUrl": "%s/walk.mp4"}</script></html>"""


def test_a_video_that_is_said_to_be_too_long_is_refused_before_its_download(tmp_path):
    (tmp_path / "walk.mp4").write_bytes(b"\0")
    with serving(tmp_path) as server, closing(Site(720, threading.Event())) as site:
        for hours in (23, 25):
            (tmp_path / f"{hours}.html").write_text(PAGE % (hours, server.url))
        assert site.follow({"_type": "url", "url": f"{server.url}/23.html"})["duration"] == 23 * 3600
        with pytest.raises(SourceError, match="24 hours"):
            site.follow({"_type": "url", "url": f"{server.url}/25.html"})
