"""Reading a folder of one-row files. On a store, an index in `.staging/` saves a request for each that is unchanged."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from wildnav_data.dataset.intent import digest
from wildnav_data.locations import Stamp
from wildnav_data.storage import Store, at_once

T = TypeVar("T", bound=msgspec.Struct)


def read_each(
    store: Store, index: str, stamps: dict[str, Stamp], kind: type[T], read: Callable[[str], T | None], remember: bool
) -> dict[str, T]:
    """The index answers only for a file with the stamp that it noted, so it may be old, damaged or absent."""
    if not store.is_remote or not (stamps or remember):
        return {name: row for name in stamps if (row := read(name))}
    keys = {name: f"{name} {stamp.version} {stamp.mtime_ns}" for name, stamp in stamps.items()}
    index = f"{index}.{digest(kind.__struct_fields__)}.index"
    known: dict[str, Any] = {}
    with suppress(FileNotFoundError, zlib.error, msgspec.DecodeError):
        known = msgspec.msgpack.decode(zlib.decompress(store.read(index)))
    rows = {name: msgspec.convert(known[key], kind) for name, key in keys.items() if key in known}
    unknown = [name for name in keys if name not in rows]
    rows |= {name: row for name, row in zip(unknown, at_once(read, unknown), strict=True) if row}
    if remember and known.keys() != set(keys.values()):
        packed = msgspec.msgpack.encode({keys[name]: row for name, row in rows.items()})
        store.put(index, zlib.compress(packed, 1), via=f"{index}.part")
    return {name: rows[name] for name in keys if name in rows}
