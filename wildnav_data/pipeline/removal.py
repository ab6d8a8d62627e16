"""Find the video that a user asks to remove."""

import unicodedata

from wildnav_data.dataset.dataset import Dataset
from wildnav_data.io.paths import locate
from wildnav_data.video.identity import content_id
from wildnav_data.video.sources import web_name
from wildnav_format.dataset import video_id_of
from wildnav_format.errors import UsageError
from wildnav_format.urls import is_web


def find_video(dataset: Dataset, wanted: str, downloaded_id: str | None = None) -> tuple[str, str]:
    """The id and source of the one video that an id, a source's name, a URL or a video file stands for.

    `downloaded_id` is what a URL gave. It may never have been published, or under another name.
    """
    sources = dict.fromkeys(map(video_id_of, dataset.files()), "an unfinished video")
    sources |= dataset.removed_sources()
    sources |= {key: record.source for key, record in dataset.records().items()}
    name = web_name(wanted) if is_web(wanted) else unicodedata.normalize("NFC", wanted)
    found = {key for key, source in sources.items() if name in (key, source)}
    if not is_web(wanted) and (file := locate(wanted)).is_file():
        found |= {content_id(file)} & sources.keys()
    if not found and downloaded_id:
        return downloaded_id, sources.get(downloaded_id, name)
    if not found:
        raise UsageError(f"The dataset has no video '{name}'. Its README.md lists their sources and ids.")
    if len(found) > 1:
        raise UsageError(f"'{name}' stands for {len(found)} videos. Give one of the ids {', '.join(sorted(found))}.")
    (video_id,) = found
    return video_id, sources[video_id]
