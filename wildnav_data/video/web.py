"""Videos and playlists on the web, through yt-dlp. Only the images are fetched, so no ffmpeg has to join tracks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wildnav_data.video.info import MAX_DURATION_S, too_long
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.urls import is_web, scrubbed

Info = dict[str, Any]
"""yt-dlp's account of a link, a video or a playlist."""

MAX_LINKS = 10
_PROTOCOLS = ("http", "https", "m3u8", "m3u8_native", "http_dash_segments")
_SILENT = logging.Logger("yt-dlp", logging.CRITICAL)
_OPTIONS = {
    "logger": _SILENT,  # its messages quote signed addresses
    "noprogress": True,
    "color": "no_color",
    "cachedir": False,
    "noplaylist": True,  # a link to one video of a playlist means that video
    "fixup": "never",
    "hls_prefer_native": True,
    "skip_unavailable_fragments": False,  # a gap would pass for a whole video
    "retries": 3,
    "fragment_retries": 3,
    "socket_timeout": 30,
    "outtmpl": "video",
}


class Site:
    """One visit, which keeps its cookies from the page to the download."""

    def __init__(self, height_px: int) -> None:
        try:
            from yt_dlp import YoutubeDL
        except ImportError:
            raise UsageError("Videos on the web need yt-dlp: pip install 'wildnav[web]'") from None
        self._height_px = height_px
        self._client = YoutubeDL(_OPTIONS | {"format": self._choose, "format_sort": ["res", "vcodec:h264"]})

    def close(self) -> None:
        self._client.close()

    def follow(self, info: Info) -> Info:
        """The video or playlist that a link leads to."""
        for _ in range(MAX_LINKS):
            if info.get("_type") not in ("url", "url_transparent"):
                break
            with _explained():
                found = self._client.extract_info(info["url"], ie_key=info.get("ie_key"), process=False, download=False)
            # What a playlist said of its entry fills the gaps.
            info = {key: info[key] for key in ("channel", "channel_url", "license", "duration") if info.get(key)} | {
                key: value for key, value in found.items() if value is not None
            }
        else:
            raise SourceError("its links lead in a circle; give the video's own address")
        if info.get("is_live") or info.get("live_status") in ("is_live", "is_upcoming", "post_live"):
            raise SourceError("it is a live stream, which has no end; give its recording once there is one")
        if not is_playlist(info) and (info.get("duration") or 0) > MAX_DURATION_S:
            raise too_long()
        return info

    def entries(self, playlist: Info) -> list[tuple[str | None, Info]]:
        """Each with its own address, if it has one."""
        from yt_dlp.utils import unsmuggle_url

        shared = playlist.keys() & {"extractor", "extractor_key", "webpage_url"}
        inherited = {key: playlist[key] for key in shared}
        if is_web(str(playlist.get("id"))):  # an RSS feed, whose title is its channel's
            inherited["channel"] = playlist.get("title")
        with _explained():
            entries = [inherited | entry for entry in playlist["entries"] if entry]
        addresses = (unsmuggle_url(_address(entry, playlist), {})[0] for entry in entries)
        return [(url if is_web(url) else None, entry) for url, entry in zip(addresses, entries, strict=True)]

    def download(self, video: Info, folder: Path) -> Path:
        self._client.params["paths"] = {"home": str(folder)}
        with _explained():
            return Path(self._client.process_ie_result(video)["requested_downloads"][0]["filepath"])

    def _choose(self, offer: Info) -> list[Info]:
        """The sharpest within the limit, without sound if it can be had so. Formats come sorted, the best last."""
        formats = [each for each in offer["formats"] if each.get("vcodec") != "none" and each["protocol"] in _PROTOCOLS]
        if not formats:
            raise SourceError("the site offers no video track that can be downloaded; check the address")
        allowed = [each for each in formats if _short_side(each) <= self._height_px]
        if not allowed:
            least = min(map(_short_side, formats))
            raise SourceError(f"the site offers it only at {least}p or more; allow that with --max-height {least}")
        return [max(reversed(allowed), key=lambda each: (_short_side(each), each.get("acodec") == "none"))]


def is_playlist(info: Info) -> bool:
    return info.get("_type") in ("playlist", "multi_video")


def _address(entry: Info, playlist: Info) -> str:
    if entry.get("_type") in ("url", "url_transparent"):
        return entry["url"]
    if entry.get("webpage_url") != playlist.get("webpage_url"):
        return entry["webpage_url"]
    file = (entry.get("formats") or [entry])[0]
    return file.get("manifest_url") or file.get("url") or ""


def _short_side(form: Info) -> int:
    """720p means the same for an upright video. A plain file does not say, and counts as 0."""
    return min(filter(None, [form.get("width"), form.get("height")]), default=0)


@contextmanager
def _explained() -> Iterator[None]:
    from yt_dlp.utils import YoutubeDLError

    try:
        yield
    except YoutubeDLError as error:
        cause = scrubbed(str(error)).removeprefix("ERROR: ").partition(" (caused by")[0].strip()
        raise SourceError(f"it cannot be downloaded ({cause}); check the address, or upgrade yt-dlp") from None
