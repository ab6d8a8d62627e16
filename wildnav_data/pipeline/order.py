"""Among the videos of one run, lets the first in order be the original, however the work is spread.

No video waits for an unrelated one, so a copy can be published before its original is even downloaded. When the
original turns up, the copy is withdrawn and built again. The footage is never in the dataset twice.
"""

import itertools
import math
import threading
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Any

from wildnav_data.io.entry import Entry


@dataclass(slots=True)
class _Member:
    rank: tuple[Any, ...]
    is_new: bool
    may_reopen: bool
    hashes: Entry | None = None
    searched_at: float = math.inf
    changed_at: float = -math.inf
    """When it last entered or left the dataset."""


class Order:
    """Called from the threads of all videos. One waits only for earlier ones that have started, so none deadlocks."""

    def __init__(self) -> None:
        self._members: dict[str, _Member] = {}
        self._running: dict[str, _Member] = {}
        self._withdrawn: dict[str, set[str]] = {}
        """Each with the originals that took its place."""
        self._changed = threading.Condition()
        self._clock = itertools.count()

    def start(self, video_id: str, position: tuple[Any, ...], is_new: bool, may_reopen: bool) -> None:
        """`may_reopen` says that a published video has duplicates, whose original may be gone."""
        with self._changed:
            is_new = is_new or self.is_new(video_id)
            self._members[video_id] = self._running[video_id] = _Member((is_new, position), is_new, may_reopen)

    def finish(self, video_id: str) -> None:
        with self._changed:
            member = self._running.pop(video_id)
            member.changed_at = next(self._clock)
            self._changed.notify_all()

    def is_new(self, video_id: str) -> bool:
        return video_id in self._members and self._members[video_id].is_new

    def begin_search(self, video_id: str, hashes: Entry) -> dict[str, Entry]:
        """Returns the hashes of the earlier videos that are scanned and not yet published."""
        with self._changed:
            member = self._members[video_id]
            member.hashes, member.searched_at = hashes, next(self._clock)
            return {key: other.hashes for key, other in self._earlier(member).items() if other.hashes}

    def reopening_before(self, video_id: str) -> set[str]:
        """A published video cannot be withdrawn, so of those that reopen their verdicts each waits its turn."""
        with self._changed:
            member = self._members[video_id]
            return set() if member.is_new else {key for key, other in self._earlier(member).items() if other.may_reopen}

    def wait_for(self, video_id: str, others: Set[str]) -> None:
        """Until none of them is running ahead of it. One may start again in another place."""
        with self._changed:
            self._changed.wait_for(lambda: not others & self._earlier(self._members[video_id]).keys())

    def overtakers(self, video_id: str, originals: Iterable[str | None]) -> set[str]:
        """Those of its originals that are new in this run and come after it."""
        with self._changed:
            rank = self._members[video_id].rank
            return {key for key in originals if key and self.is_new(key) and self._members[key].rank > rank}

    def withdraw(self, video_id: str, original: str | None = None) -> None:
        """Notes that it leaves the dataset. With an original, `take_withdrawn` will name it."""
        with self._changed:
            self._members[video_id].changed_at = next(self._clock)
            if original:
                self._withdrawn.setdefault(video_id, set()).add(original)

    def take_withdrawn(self, running: Set[str]) -> list[str]:
        """Those that can be built again, since they and their originals have ended."""
        with self._changed:
            due = [key for key, originals in self._withdrawn.items() if not {key, *originals} & running]
            for key in due:
                del self._withdrawn[key]
            return due

    def outdated_searches(self) -> list[str]:
        """The new videos that searched before an earlier one was in the dataset."""
        with self._changed:
            latest, outdated = -math.inf, []
            for key, member in sorted(self._members.items(), key=lambda pair: pair[1].rank):
                if member.is_new and member.searched_at < latest:
                    outdated.append(key)
                latest = max(latest, member.changed_at)
            return outdated

    def _earlier(self, member: _Member) -> dict[str, _Member]:
        return {key: other for key, other in self._running.items() if other.rank < member.rank}
