"""Taking a video out for good. Its tombstone is written first, so an interrupted removal is finished later."""

import functools
import io
import unicodedata
import uuid
import zipfile

import numpy as np

from wildnav_data.dataset.layout import REMOVED, STAGING, Dataset, tombstone_path, video_id_of
from wildnav_data.dedup.fingerprint import Fingerprint
from wildnav_data.dedup.index import Index
from wildnav_data.io.paths import FileVersion, locate
from wildnav_data.io.store import Store, thread_map
from wildnav_data.video.identity import content_id
from wildnav_data.video.sources import web_name
from wildnav_format.errors import SourceError, UsageError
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


def fingerprint_path(video_id: str) -> str:
    return f"{REMOVED}/{video_id}.npz"


def write_tombstone(dataset: Dataset, video_id: str, source: str, fingerprint: Fingerprint | None = None) -> None:
    """It holds the source's name, by which an interrupted removal can be asked for again."""
    part = f"{STAGING}/{uuid.uuid4().hex}.tombstone"
    if fingerprint:
        data = io.BytesIO()
        index, duration_s = fingerprint.index.pack(), fingerprint.duration_s
        np.savez(data, index=index, duration_s=duration_s, t=fingerprint.t, hashes=fingerprint.hashes)
        dataset.store.put(fingerprint_path(video_id), data.getvalue(), via=part)
    dataset.store.put(tombstone_path(video_id), source.encode(), via=part)


def read_fingerprints(dataset: Dataset) -> dict[str, Fingerprint]:
    """By video id. One counts only beside its tombstone, so that deleting that file undoes a removal."""
    listing = dataset.store.listing(REMOVED)
    names = [name for name in listing if name.endswith(".npz") and f"{video_id_of(name)}.txt" in listing]
    found = thread_map(lambda name: _read_fingerprint(dataset.store, f"{REMOVED}/{name}", listing[name]), names)
    return dict(zip(map(video_id_of, names), found, strict=True))


@functools.lru_cache(maxsize=4096)
def _read_fingerprint(store: Store, path: str, _version: FileVersion | None) -> Fingerprint:
    """Every new video is held against all of them."""
    try:
        with np.load(io.BytesIO(store.read(path))) as saved:
            return Fingerprint(Index.unpack(saved["index"]), float(saved["duration_s"]), saved["t"], saved["hashes"])
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise SourceError(
            f"{path} in the dataset cannot be read ({error}), so copies of a removed video cannot be kept out; "
            "restore it, or delete it"
        ) from None


def half_removed_ids(dataset: Dataset) -> list[str]:
    removed = dataset.removed_ids()
    return sorted(removed & set(map(video_id_of, dataset.files()))) if removed else []
