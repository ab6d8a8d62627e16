"""Unblurred files that must not outlast the run that needs them, however it ends.

They lie in a folder of the run's own, under a lease. The run deletes it as it ends. If the run is killed, a watchdog
process does so at once, and after a power cut the next command does.
"""

import posixpath
import re
import subprocess
import sys
import threading
import uuid
import weakref
from collections.abc import Iterable
from contextlib import ExitStack, suppress

import msgspec

from wildnav_data.io.leases import Busy
from wildnav_data.io.store import Store
from wildnav_format.errors import StoreError
from wildnav_format.folder import thread_map

TEMPORARY = "temporary"
_RUN = re.compile(r"[0-9a-f]{32}")
"""The cache may be a folder that holds the user's own files too."""


class TemporaryFolder:
    """Made at its first use."""

    def __init__(self, store: Store, dataset: str = "") -> None:
        """With a `dataset`, the watchdog recovers its staged writes however the run ends, as Ctrl-C cannot stop it."""
        self.store, self._dataset = store, dataset
        self._folder = f"{TEMPORARY}/{uuid.uuid4().hex}"
        self._opening, self._is_open, self._closing = threading.Lock(), False, ExitStack()
        # A plan that is never built is closed by nobody.
        self.close = weakref.finalize(self, self._closing.close)

    def path(self, name: str) -> str:
        with self._opening:
            if not self._is_open:
                self._open()
                self._is_open = True
        return f"{self._folder}/{name}"

    def discard(self, name: str) -> None:
        if self._is_open:
            with suppress(OSError, StoreError):  # it goes with the folder
                self.store.delete(self.path(name))

    def delete_too(self, prefixes: Iterable[str]) -> None:
        """The stages' results whose names start so go with the folder. Replaces earlier calls."""
        self.store.put(self.path("elsewhere"), msgspec.json.encode(list(prefixes)), via=self.path("elsewhere.part"))

    def _open(self) -> None:
        arguments = self.store.root, self._folder, self._dataset
        watchdog = subprocess.Popen(
            [sys.executable, "-P", "-m", "wildnav_data.pipeline.watchdog", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of a signal to the run's group
        )
        self._closing.callback(watchdog.communicate, b"" if self._dataset else b"\n")
        self._closing.callback(_delete_quietly, self.store, self._folder)
        self._closing.enter_context(self.store.lease(f"{self._folder}/run.lock"))


def delete_folder(store: Store, folder: str) -> None:
    with suppress(FileNotFoundError):
        delete_starting_with(store, msgspec.json.decode(store.read(f"{folder}/elsewhere"), type=list[str]))
    store.delete(folder)


def delete_starting_with(store: Store, prefixes: Iterable[str]) -> None:
    def delete(prefix: str) -> None:
        folder, start = posixpath.split(prefix)
        for name in store.listing(folder):
            if name.startswith(start):
                store.delete(f"{folder}/{name}")

    # The cache may be shared, so a list that was read from it must not reach outside.
    thread_map(delete, [prefix for prefix in prefixes if prefix.startswith("stages/") and ".." not in prefix])


def delete_abandoned(store: Store) -> None:
    """The folders of runs that are dead."""

    def delete(folder: str) -> None:
        with suppress(Busy):
            with store.lease(f"{folder}/run.lock", wait=False):
                pass
            delete_folder(store, folder)

    folders = (f"{TEMPORARY}/{name}" for name in store.listing(TEMPORARY) if _RUN.fullmatch(name))
    thread_map(delete, filter(store.is_folder, folders))


def _delete_quietly(store: Store, folder: str) -> None:
    with suppress(StoreError):  # the store is down, which the run reports; the next command deletes it
        delete_folder(store, folder)
