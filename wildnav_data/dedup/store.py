"""Deduplication's files in a dataset: videos' signatures, the index of their hashes, and removed videos' hashes.

The index is a few sorted files that never change. A new video's hashes are merged with the smallest, so each is
rewritten a few times at most. It only suggests candidates: hashes that have lost their signature do no harm.
"""

import functools
import hashlib
import io
import re
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import numpy as np

from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dedup.duplicates import Signature
from wildnav_data.dedup.fingerprint import Fingerprint
from wildnav_data.dedup.index import Index
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_data.io.leases import Lease
from wildnav_data.io.store import Store
from wildnav_data.screen.spans import Span
from wildnav_format.dataset import REMOVED, STAGING, video_id_of
from wildnav_format.errors import SourceError
from wildnav_format.folder import thread_map
from wildnav_format.remote import FileVersion

SIGNATURES, INDEX = "signatures", "signatures/index"
FULL_BYTES = 32 << 20
"""An index file of this size, which holds 1,100 hours, is merged no further."""
COPIED_BYTES = 1 << 20
"""From this size, a machine that searches a remote index file keeps a copy of it."""
_WORD = np.dtype("<u8")
_PART = f"{STAGING}/signature.part"


def signature_path(video_id: str) -> str:
    return f"{SIGNATURES}/{video_id}.npz"


def signing(dataset: Dataset) -> Lease:
    """The lock for every change of signatures or index. A video's own lock is taken first."""
    return dataset.store.lease(f"{STAGING}/signatures.lock")


def signed_ids(dataset: Dataset) -> set[str]:
    return {name[:16] for name in dataset.store.sizes(SIGNATURES) if re.fullmatch(r"[0-9a-f]{16}\.npz", name)}


def read_signature(dataset: Dataset, video_id: str) -> Signature | None:
    try:
        data = dataset.store.read(signature_path(video_id))
    except FileNotFoundError:
        return None
    try:
        with np.load(io.BytesIO(data)) as arrays:
            about = msgspec.json.decode(arrays["about"].tobytes(), type=tuple[str, str, float, list[Span]])
            if about[0] != video_id:
                raise ValueError("it is another video's")
            return Signature(*about[:3], Thumbnails(arrays["t"], arrays["pictures"]), about[3])
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, msgspec.DecodeError) as error:
        raise SourceError(
            f"{signature_path(video_id)} in the dataset cannot be read ({error}); delete it, and builds make it again"
        ) from None


def add_signature(dataset: Dataset, signature: Signature, lease: Lease) -> None:
    """Stores and indexes it. Its hashes come last, so that whoever finds them finds the signature too."""
    about = msgspec.json.encode([signature.video_id, signature.source, signature.duration_s, signature.duplicates])
    data = io.BytesIO()
    np.savez(data, about=np.frombuffer(about, np.uint8), t=signature.seconds.t, pictures=signature.seconds.images)
    lease.confirm()
    dataset.store.put(signature_path(signature.video_id), data.getvalue(), via=_PART)
    parts, merged = [Index.of(signature.video_id, signature.seconds)], []
    size = parts[0].pack().nbytes
    for name, other in sorted(index_files(dataset).items(), key=lambda pair: pair[1]):
        if other > 2 * size or max(other, size) >= FULL_BYTES:
            break
        parts.append(_without(_read(dataset, name), signature.video_id))
        merged.append(name)
        size += other
    _replace(dataset, merged, Index.joined(parts), lease)


def drop_signature(dataset: Dataset, video_id: str) -> None:
    with signing(dataset) as lease:
        for name in index_files(dataset):
            if video_id in _ids_in(dataset, name):
                _replace(dataset, [name], _without(_read(dataset, name), video_id), lease)
        dataset.store.delete_file(signature_path(video_id))


def index_files(dataset: Dataset) -> dict[str, int]:
    """The index's files with their sizes. A truncated one is left out, so that its videos are indexed again."""
    sizes = dataset.store.sizes(INDEX)
    return {name: size for name, size in sizes.items() if re.fullmatch(rf"[0-9a-f]{{16}}-{size}\.keys", name)}


def index_name(data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()[:16]}-{len(data)}.keys"


def indexed_ids(dataset: Dataset) -> set[str]:
    """The videos in the index. Call it under the lock."""
    return {video_id for name in index_files(dataset) for video_id in _ids_in(dataset, name)}


def unread_indexes(dataset: Dataset, read: set[str], copies: Store | None = None) -> Iterator[Index]:
    """Yields the index's files that are not named in `read`, and adds their names to it.

    `copies` is a local folder for this dataset alone. A search touches a file all over, so ranges would save nothing.
    """
    is_stale = True
    while is_stale:
        is_stale = False
        for name, size in index_files(dataset).items():
            if name not in read:
                try:
                    index = _for_searching(dataset, name, size, copies)
                except FileNotFoundError:  # another worker has merged it into a new file
                    is_stale = True
                    continue
                read.add(name)
                yield index


def _for_searching(dataset: Dataset, name: str, size: int, copies: Store | None) -> Index:
    if not dataset.store.is_remote:
        # Windows cannot delete a mapped file, so those that will be merged are not mapped.
        return _mapped(dataset.store, f"{INDEX}/{name}") if size >= FULL_BYTES else _read(dataset, name)
    if copies is None or size < COPIED_BYTES:
        return _read(dataset, name)
    if not copies.is_file(name):
        with copies.lease("copying.lock"):
            _copy(dataset, name, copies)
    return _mapped(copies, name)


def _copy(dataset: Dataset, name: str, copies: Store) -> None:
    if not copies.is_file(name):
        copies.put(name, _sound_bytes(dataset, name), via="copying.part")
        for merged in {other for other in copies.listing() if other.endswith(".keys")} - index_files(dataset).keys():
            with suppress(PermissionError):  # on Windows, another worker has it mapped
                copies.delete_file(merged)


def _mapped(store: Store, name: str) -> Index:
    return Index.unpack(np.asarray(np.memmap(str(store.location(name)), _WORD, "r")))


def _read(dataset: Dataset, name: str) -> Index:
    return Index.unpack(np.frombuffer(_sound_bytes(dataset, name), _WORD))


def _sound_bytes(dataset: Dataset, name: str) -> bytes:
    """Reads and checks an index file. Merged into a new file, damage would get a good checksum and hide copies."""
    data = dataset.store.read(f"{INDEX}/{name}")
    if index_name(data) != name:
        raise SourceError(f"{INDEX}/{name} in the dataset is damaged; delete it, and builds make it again")
    return data


def _ids_in(dataset: Dataset, name: str) -> list[str]:
    with dataset.store.open(f"{INDEX}/{name}") as file:
        count = file.read(_WORD.itemsize)
        head = count + file.read(_WORD.itemsize * int.from_bytes(count, "little"))
    return Index.unpack(np.frombuffer(head, _WORD)).video_ids


def _without(index: Index, video_id: str) -> Index:
    kept = index.ids != np.uint64(int(video_id, 16))
    return index if kept.all() else index.only(kept)


def _replace(dataset: Dataset, old: list[str], index: Index, lease: Lease) -> None:
    data = index.pack().astype(_WORD, copy=False).tobytes()
    name = index_name(data)
    lease.confirm()
    if len(index.ids):
        dataset.store.put(f"{INDEX}/{name}", data, via=_PART)
    for other in set(old) - {name}:
        dataset.store.delete_file(f"{INDEX}/{other}")


def fingerprint_path(video_id: str) -> str:
    return f"{REMOVED}/{video_id}.npz"


def write_fingerprint(dataset: Dataset, video_id: str, fingerprint: Fingerprint) -> None:
    """Keeps copies of a removed video out. Call it before the tombstone is written."""
    data = io.BytesIO()
    index, duration_s = fingerprint.index.pack(), fingerprint.duration_s
    np.savez(data, index=index, duration_s=duration_s, t=fingerprint.t, hashes=fingerprint.hashes)
    dataset.store.put(fingerprint_path(video_id), data.getvalue(), via=f"{STAGING}/{uuid.uuid4().hex}.tombstone")


def read_fingerprints(dataset: Dataset) -> dict[str, Fingerprint]:
    """Removed videos' fingerprints, by id. One counts only beside its tombstone, whose deletion undoes a removal."""
    listing = dataset.store.listing(REMOVED)
    names = [name for name in listing if name.endswith(".npz") and f"{video_id_of(name)}.txt" in listing]
    found = thread_map(lambda name: _read_fingerprint(dataset.store, f"{REMOVED}/{name}", listing[name]), names)
    return dict(zip(map(video_id_of, names), found, strict=True))


@functools.lru_cache(maxsize=4096)
def _read_fingerprint(store: Store, path: str, _version: FileVersion | None) -> Fingerprint:
    """Cached, since every new video is compared with all of them."""
    try:
        with np.load(io.BytesIO(store.read(path))) as saved:
            return Fingerprint(Index.unpack(saved["index"]), float(saved["duration_s"]), saved["t"], saved["hashes"])
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise SourceError(
            f"{path} in the dataset cannot be read ({error}), so copies of a removed video cannot be kept out; "
            "restore it, or delete it"
        ) from None
