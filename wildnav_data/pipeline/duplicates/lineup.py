"""Among the videos of one run, lets the first in order be the original, however the work is spread.

A video waits only for videos before it, which have all been started, so waiting cannot deadlock.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile

from wildnav_data.pipeline.cache import Entry
from wildnav_data.pipeline.jobs import Job

Overlapping = Callable[[dict[str, Entry]], set[str]]
"""From the keys of some videos, by id, to the ids of those that this one may repeat."""


class Lineup:
    def __init__(self, jobs: Sequence[Job]) -> None:
        """The jobs must be started in this order."""
        self.changed = threading.Condition()
        self.unfinished = {job.video.video_id: Place(self) for job in jobs if job.footage}
        self._preparing = threading.Lock()
        self._is_prepared = False

    @contextmanager
    def place(self, job: Job, step_aside: Callable[[], object]) -> Iterator["Place"]:
        """Around all attempts at a video. `step_aside` lets another start while this one waits."""
        place = self.unfinished.get(job.video.video_id) or Place(self)
        place.step_aside = step_aside
        try:
            yield place
        finally:
            with self.changed:
                self.unfinished.pop(job.video.video_id, None)
                self.changed.notify_all()

    def prepare_once(self, prepare: Callable[[], object]) -> None:
        with self._preparing:
            if not self._is_prepared:
                prepare()
                self._is_prepared = True


@dataclass(slots=True)
class Place:
    lineup: Lineup
    step_aside: Callable[[], object] = field(init=False)
    keys: Entry | None = None
    passed_by: frozenset[str] = frozenset()
    """Later videos that found nothing of this one and went ahead. They cannot become its originals."""

    def wait_for_originals(self, job: Job, keys: Entry, overlapping: Overlapping) -> None:
        """Until each earlier video is scanned, and those that this one may repeat are published or have failed."""
        changed, unfinished = self.lineup.changed, self.lineup.unfinished
        with changed:
            self.keys = keys
            changed.notify_all()
            earlier = list(takewhile(lambda video_id: unfinished[video_id] is not self, unfinished))
        self._wait_until(lambda: all(unfinished[other].keys for other in earlier if other in unfinished))
        with changed:
            entries = {other: entry for other in earlier if other in unfinished and (entry := unfinished[other].keys)}
        rivals = overlapping(entries) if entries else set()
        if not job.dataset.record(job.video.video_id):
            with changed:
                for other in (entries.keys() - rivals) & unfinished.keys():
                    unfinished[other].passed_by |= {job.video.video_id}
        self._wait_until(lambda: not rivals & unfinished.keys())

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self.lineup.changed:
            if not condition():
                self.step_aside()
                self.lineup.changed.wait_for(condition)
