"""Write a command's output folder all at once, without replacing or deleting anyone else's files.

The new files are staged in a hidden subfolder. Until a commit file is written there, they can be thrown away and the
earlier output is untouched. From then on, whoever next holds the lock finishes moving them into place.
"""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from wildnav_data.io.leases import Lease
from wildnav_data.io.store import Store
from wildnav_format.errors import UsageError
from wildnav_format.folder import LITTER


@dataclass(frozen=True, slots=True)
class OutputFolder:
    """Without a `marker` it is written once: it must be local, and new or empty, and `work` is deleted afterwards."""

    store: Store
    work: str = ".writing"
    """The hidden subfolder."""
    kind: str = "output"
    """What messages call it."""
    marker: str | None = None
    """The file that readers open first. It is absent while files are moved, so that no mixture passes for a whole."""
    own_files: Callable[[Store], Collection[str] | None] | None = None
    """The earlier output's files, or None if there is no such output. It runs under the lock, and may refuse by
    raising. By default a list of the files is kept in `work`."""
    never_absent: Collection[str] = ()
    """Files that are overwritten in one step, and never deleted."""

    def check(self) -> None:
        """Refuses a folder that holds something else. It writes only to finish the commit of a killed run."""
        if self.store.exists(self._commit):
            with self._lock() as lease:
                self._recover(lease)
        self._earlier_files()

    @contextlib.contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yields an empty local folder. Its files become the output if the block ends without an error."""
        self.check()
        try:
            with self._lock() as lease:
                self._recover(lease)
                try:
                    with self._staging(lease) as folder:
                        yield folder
                    self._write_commit(lease)
                finally:
                    self._recover(lease)
        finally:
            if not self.marker and not self.store.exists(self._commit):
                with contextlib.suppress(OSError):  # a run that waited for the lock may be staging there by now
                    self.store.delete_file(f"{self.work}/lock")
                    self.store.delete_file(f"{self._commit}.part")
                    Path(self.store.root, self.work).rmdir()

    @contextlib.contextmanager
    def _staging(self, lease: Lease) -> Iterator[Path]:
        if not self.store.is_remote:
            (folder := Path(self.store.root, self._staged)).mkdir(parents=True)
            yield folder
            return
        with self.store.scratch(self._staged) as folder:
            yield folder
            for name in _local_files(folder):
                lease.confirm()
                self.store.take(folder / name, f"{self._staged}/{name}")

    def _earlier_files(self) -> set[str]:
        own = None if not self.marker else self.own_files(self.store) if self.own_files else self._listed_files()
        if own is None and (others := sorted(self.store.listing().keys() - LITTER - {self.work})):
            fault = f"is not a {self.kind}, and holds other files" if self.marker else "is not empty"
            raise UsageError(f"{self.store.root} {fault} ({others[0]}). Give a new or empty folder.")
        return set(own or ())

    def _listed_files(self) -> list[str] | None:
        if self.store.is_file(self._list):
            return [*self.store.read(self._list).decode().splitlines(), self._list]
        return [] if self.store.exists(self.work) else None

    def _write_commit(self, lease: Lease) -> None:
        """It lists the files to delete."""
        old, new, part = self._earlier_files(), self._staged_names(), f"{self._commit}.part"
        if self.marker and not self.own_files:
            self.store.put(f"{self._staged}/{self._list}", _lines(new), via=part)
            new.add(self._list)
        if old:
            old &= self._files("")
        in_the_way = [name for name in new - old if self.store.exists(name)]
        if not self.store.is_remote:
            parents = {parent.as_posix() for name in new for parent in PurePosixPath(name).parents[:-1]}
            in_the_way += [
                name for name in parents if Path(self.store.root, name).is_symlink() or self.store.is_file(name)
            ]
        if in_the_way:
            raise UsageError(
                f"{self.store.root}/{min(in_the_way)} is not the {self.kind}'s, and is in its way. "
                "Move it, or give a new folder."
            )
        lease.confirm()
        self.store.put(self._commit, _lines(old - new), via=part)

    def _recover(self, lease: Lease) -> None:
        """Finishes a commit, or discards what was staged without one. It can be cut short and repeated at any step."""
        lease.confirm()
        if self.store.exists(self._commit):
            waiting = sorted(self._staged_names(), key=lambda name: (name == self.marker, name))
            listed = self.store.read(self._commit).decode().splitlines()
            obsolete = self._files("").intersection(listed) if listed else set()
            # All deletions come first, so that old and new files never lie side by side.
            for name in [*reversed(waiting), *sorted(obsolete)]:
                if name not in self.never_absent:
                    self.store.delete_file(name)
            for name in waiting:
                lease.confirm()
                self.store.move(f"{self._staged}/{name}", name)
            self.store.delete_file(self._commit)
        self.store.delete(self._staged)

    def _staged_names(self) -> set[str]:
        """Into an empty folder whole subfolders are moved, since an export can have millions of files."""
        return self._files(self._staged) if self.marker else set(self.store.listing(self._staged))

    def _files(self, folder: str) -> set[str]:
        """Only what is really inside: a listed name that leads elsewhere, as through a link, is not ours."""
        return set(self.store.files(folder)) if self.store.is_remote else _local_files(Path(self.store.root, folder))

    def _lock(self) -> Lease:
        return self.store.lease(f"{self.work}/lock")

    @property
    def _staged(self) -> str:
        return f"{self.work}/staged"

    @property
    def _commit(self) -> str:
        return f"{self.work}/commit"

    @property
    def _list(self) -> str:
        return f"{self.work}/files.txt"


def _local_files(folder: Path) -> set[str]:
    """At every depth. It follows no link."""
    prefixes = ((Path(parent).relative_to(folder).as_posix(), names) for parent, _, names in os.walk(folder))
    return {f"{prefix}/{name}".removeprefix("./") for prefix, names in prefixes for name in names}


def _lines(names: Collection[str]) -> bytes:
    return "".join(f"{name}\n" for name in sorted(names)).encode()
