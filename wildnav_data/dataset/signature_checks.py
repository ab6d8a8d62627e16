"""What `verify` asks of duplicates, signatures and their index. A video need not have a signature."""

from collections.abc import Iterator
from contextlib import suppress

from wildnav_data.dataset.layout import Dataset
from wildnav_data.dataset.originals import stands
from wildnav_data.dataset.signatures import INDEX, index_name, read_signature, signature_path
from wildnav_data.dedup.duplicates import within
from wildnav_data.io.store import LITTER
from wildnav_data.screen.spans import Span, original_id
from wildnav_format.errors import SourceError


def video_faults(dataset: Dataset, video_id: str, repeats: list[Span]) -> Iterator[str]:
    if nameless := [repeat for repeat in repeats if original_id(repeat) is None]:
        yield f"the duplicate at {nameless[0].start_s:.1f} s names no original"
    try:
        signature = read_signature(dataset, video_id)
    except SourceError as error:
        yield str(error)
        return
    if signature and within(signature.seconds.t, (repeat for repeat in repeats if stands(dataset, repeat))).any():
        yield f"{signature_path(video_id)} claims footage that is a duplicate; delete it, and builds make it again"


def index_faults(dataset: Dataset) -> Iterator[str]:
    for name in sorted(dataset.store.sizes(INDEX).keys() - LITTER):
        with suppress(FileNotFoundError):  # a run has just merged it
            if index_name(dataset.store.read(f"{INDEX}/{name}")) != name:
                yield f"{INDEX}/{name} is damaged or does not belong there; delete it, and builds make it again"
