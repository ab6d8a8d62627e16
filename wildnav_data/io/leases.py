"""Locks that are taken back from a process that dies, on a disk or on a remote store."""

import random
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from filelock import FileLock, Timeout

from wildnav_format.errors import StoreError, UsageError
from wildnav_format.remote import Files, FileVersion

EXPIRY_S = 30.0
RENEWALS_PER_EXPIRY = 6
MAX_PAUSE_S = 2.0

_proven: set[Files] = set()


class Busy(Exception):
    """A lease that was asked for without waiting has a living holder."""


class Lease(Protocol):
    def __enter__(self) -> "Lease": ...

    def __exit__(self, *raised: object) -> None: ...

    def confirm(self) -> None:
        """Raises StoreError if the lease has been lost. Call it before each change that the lease protects."""


@dataclass(frozen=True, slots=True)
class LocalLease:
    lock: FileLock

    def __enter__(self) -> "LocalLease":
        try:
            self.lock.acquire()
        except Timeout:
            raise Busy(self.lock.lock_file) from None
        return self

    def __exit__(self, *_: object) -> None:
        self.lock.release()

    def confirm(self) -> None:
        """The system takes a file lock only from the dead."""


class RemoteLease(Lease):
    """A lease on a store that has no locks.

    It is a folder of numbered files, and belongs to whoever created the highest, by a write that fails if the file
    exists. The holder rewrites its file every few seconds, and empties it to let go. One that has not changed for a
    while has a dead holder. Waiters time that on their own clocks, so machines need not agree on the hour.

    Holder and waiter each write first and list afterwards, so at least one of them sees the other.
    """

    def __init__(self, files: Files, folder: str, wait: bool) -> None:
        self._files, self._folder, self._wait = files, folder, wait
        self._number = 0
        self._renewed_at = 0.0
        self._is_lost = False
        self._renewing = threading.Lock()
        self._released = threading.Event()

    def __enter__(self) -> "RemoteLease":
        watched, since, pause_s = None, 0.0, 0.05
        while True:
            asked_at = time.monotonic()
            number, version = latest = max(self._holders().items(), default=(0, None))
            is_free = version is None or version.size == 0
            if latest != watched:
                if watched and not is_free and not self._wait:
                    raise Busy(self._folder)
                watched, since = latest, time.monotonic()
            if (is_free or asked_at - since > EXPIRY_S) and self._take(number, version):
                threading.Thread(target=self._keep_renewing, daemon=True).start()
                return self
            time.sleep(pause_s * random.uniform(0.5, 1))
            pause_s = min(2 * pause_s, MAX_PAUSE_S, EXPIRY_S / RENEWALS_PER_EXPIRY)

    def __exit__(self, *_: object) -> None:
        self._released.set()
        with self._renewing, suppress(StoreError):  # it then expires
            self._files.write(self._url(self._number), b"")

    def confirm(self) -> None:
        if time.monotonic() - self._renewed_at > EXPIRY_S / 3:
            self._renew()
        if self._is_lost:
            raise StoreError(f"this run was silent for {EXPIRY_S:.0f} s, and another took over its work; run again")

    def _take(self, last: int, seen: FileVersion | None) -> bool:
        started, own = time.monotonic(), self._url(last + 1)
        if not self._files.write_new(own, uuid.uuid4().bytes):
            return False
        if self._files not in _proven and self._files.write_new(own, b""):
            raise UsageError(
                f"The store of {self._folder} ignores conditional writes, so two runs could corrupt it. "
                "Upgrade its server, or use another store."
            )
        _proven.add(self._files)
        holders = self._holders()
        if max(holders) != last + 1 or holders.get(last) != seen:
            self._files.delete(own)
            return False
        self._number, self._renewed_at = last + 1, started
        for number in holders.keys() - {self._number}:
            self._files.delete(self._url(number))
        return True

    def _keep_renewing(self) -> None:
        while not self._released.wait(EXPIRY_S / RENEWALS_PER_EXPIRY):
            with suppress(StoreError):  # `confirm` tries again, and reports it
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            if not (self._is_lost or self._released.is_set()):
                started = time.monotonic()
                self._files.write(self._url(self._number), uuid.uuid4().bytes)
                self._is_lost = max(self._holders(), default=0) != self._number
                self._renewed_at = started

    def _holders(self) -> dict[int, FileVersion | None]:
        return {int(name): version for name, version in self._files.listing(self._folder).items() if name.isdecimal()}

    def _url(self, number: int) -> str:
        return f"{self._folder}/{number}"
