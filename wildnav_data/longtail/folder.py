"""Replacing a tail's files all together, and no file that is someone else's.

They are first written to a draft, tail.json last. Until that is there, the draft can be thrown away. From then on it is
complete, and whoever next holds the lease finishes moving it. Meanwhile there is no tail.json, so no reader is misled.
"""

import hashlib
from dataclasses import dataclass

import msgspec

from wildnav_data.io.leases import Lease
from wildnav_data.io.store import Store
from wildnav_data.longtail.tail import BENCHMARK, SETS, SUMMARY, TABLES, Summary, read_summary, set_path, table_path
from wildnav_format.errors import UsageError
from wildnav_format.folder import LITTER, size_and_sha256

WORK = ".mining"
_LEASE, _DRAFT = f"{WORK}/lock", f"{WORK}/draft"
_PATHS = [*map(table_path, TABLES), BENCHMARK, *map(set_path, SETS)]


@dataclass(frozen=True, slots=True)
class Folder:
    store: Store
    benchmark: bytes | None
    """The one that is frozen there."""

    @classmethod
    def claim(cls, location: str) -> "Folder":
        """Refuses, before any work is done, a folder in which writing could harm something else."""
        store = Store.at(location)
        if store.exists(WORK):
            with store.lease(_LEASE) as lease:
                _settle(store, lease)
        _check(store)
        return cls(store, _benchmark(store))

    def replace(self, files: dict[str, bytes], summary: Summary) -> None:
        store = self.store
        digests = {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}
        text = msgspec.json.format(msgspec.json.encode(msgspec.structs.replace(summary, files=digests))) + b"\n"
        with store.lease(_LEASE) as lease:
            _settle(store, lease)
            _check(store)
            if _benchmark(store) not in (None, files.get(BENCHMARK)):
                raise UsageError(f"Another run has just frozen a benchmark in {store.root}. Run the command again.")
            try:
                for path, data in (files | {SUMMARY: text}).items():
                    lease.confirm()
                    store.put(_drafted(path), data, via=f"{_DRAFT}/part")
            finally:
                _settle(store, lease)


def _benchmark(store: Store) -> bytes | None:
    return store.read(BENCHMARK) if store.exists(BENCHMARK) else None


def _check(store: Store) -> None:
    if not store.exists(SUMMARY):
        if others := sorted(store.sizes().keys() - LITTER - {WORK}):
            raise UsageError(
                f"{store.root} is not a mined tail, and holds other files ({others[0]}). Give a new or empty folder."
            )
        return
    ours = read_summary(store, SUMMARY).files
    for path in filter(store.exists, _PATHS):
        if store.is_folder(path) or size_and_sha256(store, path)[1] != ours.get(path):
            raise UsageError(
                f"{store.root}/{path} is not as `wildnav mine` left it, and would be lost. Move it away, or give "
                "another folder."
            )


def _settle(store: Store, lease: Lease) -> None:
    """Publishes a complete draft and discards any other. Can be cut short and repeated at any step."""
    lease.confirm()
    if store.exists(_drafted(SUMMARY)):
        new = read_summary(store, _drafted(SUMMARY)).files
        waiting = [path for path in _PATHS if store.exists(_drafted(path))]
        # So that old and new sets never lie side by side. The benchmark is only ever replaced by itself.
        for path in [SUMMARY, *(path for path in _PATHS if path != BENCHMARK and (path in waiting or path not in new))]:
            store.delete_file(path)
        for path in [*waiting, SUMMARY]:
            store.move(_drafted(path), path)
    store.delete(_DRAFT)


def _drafted(path: str) -> str:
    # With another suffix, so that a reader's `**/*.parquet` never matches a draft.
    return f"{_DRAFT}/{path}.new"
