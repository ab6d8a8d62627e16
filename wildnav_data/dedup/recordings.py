"""The hashes that a dataset keeps of its recordings, removed ones too, and which of two copies is the original."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from itertools import groupby

import numpy as np
import pyarrow as pa

from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dedup.image_hashes import IMAGE_PX, Hashes, HashIndex, Overlap
from wildnav_data.io.entry import Entry
from wildnav_data.io.leases import Lease
from wildnav_data.screen.spans import DUPLICATE, Span, duplicate_detail
from wildnav_data.video.images import MAX_IMAGE_OFFSET_S, UNREADABLE, open_image, small_grey
from wildnav_format.dataset import STAGING, table_path, video_id_of
from wildnav_format.errors import UsageError
from wildnav_format.folder import thread_map
from wildnav_format.objects import PERSON, Box
from wildnav_format.parquet import read_rows
from wildnav_format.schema import Video, VideoRecord

HASHES = "hashes"
FORMATS = ("rosbag", "vint", "citywalker")


def import_lock(dataset: Dataset) -> Lease:
    """Held from the search until all is published, or two imports could each publish the same recording."""
    return dataset.store.lease(f"{STAGING}/import.lock")


def stored_hashes(dataset: Dataset, video_id: str) -> Entry:
    """One for each second of which the recording is the original. `remove` leaves them."""
    return Entry(dataset.store, f"{HASHES}/{video_id}.bin")


def unhashed_ids(dataset: Dataset) -> list[str]:
    ids = [video_id for video_id, record in dataset.records().items() if _is_recording(record)]
    are_whole = thread_map(lambda video_id: stored_hashes(dataset, video_id).is_whole(), ids)
    return [video_id for video_id, is_whole in zip(ids, are_whole, strict=True) if not is_whole]


def hash_published(dataset: Dataset, video_id: str) -> None:
    prepare_hashes(dataset, video_id)()


def prepare_hashes(dataset: Dataset, video_id: str) -> Callable[[], object]:
    """Hashes the frames of a recording that lacks hashes. Storing them is left to the result, as a disk may be full."""
    entry, record = stored_hashes(dataset, video_id), dataset.record(video_id)
    if not record or not _is_recording(record) or entry.is_whole():
        return lambda: None
    hashes = Hashes.of(_frames(dataset, video_id), record.duration_s)
    return partial(entry.save, hashes) if len(hashes.t) else partial(dataset.store.delete_file, entry.name)


def find_duplicates(
    dataset: Dataset, recordings: Sequence[tuple[Video, Callable[[], Hashes]]]
) -> dict[str, tuple[Span, ...]]:
    """By id, from what loads each one's hashes. What is published or removed is the original, and else the first."""
    sources = dataset.removed_sources() | {video_id: record.source for video_id, record in dataset.records().items()}
    published = _published(dataset, sources)
    own = {video.video_id: load().each_second() for video, load in recordings}
    # A recording that is being rebuilt stands by its old hashes until its turn, and by its new ones after it.
    old_index, new_index = HashIndex(published), HashIndex(own)
    old = {video_id: np.ones(len(hashes.t), bool) for video_id, hashes in published.items()}
    new: dict[str, np.ndarray] = {}
    found = {}
    for video, load in sorted(recordings, key=lambda pair: pair[0].video_id not in sources):
        video_id, hashes = video.video_id, load()
        old.pop(video_id, None)
        found[video_id] = _spans([*old_index.overlaps(hashes, old), *new_index.overlaps(hashes, new)], hashes, sources)
        new[video_id], sources[video_id] = own[video_id].outside(found[video_id]), video.source
    return found


def _published(dataset: Dataset, sources: dict[str, str]) -> dict[str, Hashes]:
    ids = sorted({video_id_of(name) for name in dataset.store.sizes(HASHES)} & sources.keys())

    def load(video_id: str) -> Hashes:
        if (hashes := (entry := stored_hashes(dataset, video_id)).find(Hashes)) is None:
            raise UsageError(
                f"{entry.name} in the dataset is damaged, so copies of {sources[video_id]} cannot be kept out. "
                "Restore it, or delete it."
            )
        return hashes

    return dict(zip(ids, thread_map(load, ids), strict=True))


def _spans(overlaps: Iterable[Overlap], copy: Hashes, sources: dict[str, str]) -> tuple[Span, ...]:
    """On whole seconds. Where two overlaps meet, the earlier in order has them."""
    owners: dict[int, Overlap] = {}
    for overlap in overlaps:
        first, end = max(0, math.ceil(overlap.start_s - MAX_IMAGE_OFFSET_S)), math.ceil(overlap.end_s)
        owners = dict.fromkeys(range(first, min(end, math.ceil(copy.duration_s))), overlap) | owners
    spans = []
    for (overlap, _), run in groupby(enumerate(sorted(owners)), lambda pair: (owners[pair[1]], pair[1] - pair[0])):
        seconds = [second for _, second in run]
        bounds = seconds[0], seconds[-1] + 1
        times = np.interp(bounds, (overlap.start_s, overlap.end_s), (overlap.original_start_s, overlap.original_end_s))
        spans.append(
            Span(*bounds, DUPLICATE, duplicate_detail(sources[overlap.original_id], overlap.original_id, *times))
        )
    return tuple(spans)


def _is_recording(record: VideoRecord) -> bool:
    return record.backends["reconstruct"] in FORMATS


def _frames(dataset: Dataset, video_id: str) -> Iterator[tuple[float, np.ndarray, list[Box]]]:
    """Damaged ones stop nothing: `verify` names them."""
    with suppress(FileNotFoundError, pa.ArrowException), dataset.store.open(table_path("frames", video_id)) as file:
        for row in read_rows(file):
            people = [seen["box"] for seen in row["objects"] or () if seen["category"] == PERSON]
            with suppress(*UNREADABLE):
                yield row["t"], small_grey(open_image(BytesIO(row["image"]["bytes"])), IMAGE_PX), people
