"""Reading a folder of one-row files. An index in `.staging/` saves opening each that is unchanged."""

import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec

from wildnav_data.dataset.intent import digest
from wildnav_data.io.paths import FileVersion
from wildnav_data.io.store import REQUESTS_AT_ONCE, Store, thread_map

T = TypeVar("T", bound=msgspec.Struct)


def read_each(
    store: Store,
    index: str,
    stamps: dict[str, FileVersion],
    kind: type[T],
    parse: Callable[[str, bytes], T | None],
    remember: bool,
) -> dict[str, T]:
    """By path. The index answers only for the version of a file that it noted, so it may be old, damaged or absent."""
    if not (stamps or remember):
        return {}
    index = f"{index}.{digest(kind.__struct_fields__)}.index"
    known: dict[str, msgspec.Raw] = {}
    with suppress(FileNotFoundError, zlib.error, msgspec.DecodeError):
        known = msgspec.msgpack.decode(zlib.decompress(store.read(index)), type=dict[str, msgspec.Raw])

    def read(path: str) -> tuple[str, T | None]:
        try:
            # A disk's times can be coarse, and change with a copy. Hashing a row costs little beside parsing it.
            data, stamp = None if store.is_remote else store.read(path), stamps[path]
            key = f"{path} {stamp.version} {stamp.mtime_ns}" if data is None else hashlib.sha256(data).hexdigest()
            if key in known:
                return key, msgspec.msgpack.decode(known[key], type=kind)
            return key, parse(path, data or store.read(path))
        except FileNotFoundError:  # another run is replacing it
            return path, None

    found = dict(zip(stamps, thread_map(read, stamps, REQUESTS_AT_ONCE if store.is_remote else 1), strict=True))
    by_key = {key: row for key, row in found.values() if row}
    if remember and known.keys() != by_key.keys():
        store.put(index, zlib.compress(msgspec.msgpack.encode(by_key), 1), via=f"{index}.part")
    return {path: row for path, (_, row) in found.items() if row}
