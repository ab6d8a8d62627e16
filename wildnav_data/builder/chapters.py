"""Join a camera's chapters into recordings, as their files are identified.

A recording has the id of its first chapter. So a chapter that arrives later rebuilds the same video, in the same split,
and a removed recording stays removed. Footage never moves between videos: a chapter that the dataset holds by itself
stays so, and one that it holds in a recording stays there.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from wildnav_data.stages.ingest import Copy, Item, joined
from wildnav_data.video.chapters import previous_chapters
from wildnav_format.schema import VideoRecord

Place = tuple[int, ...]


class Chapters:
    def __init__(self, records: Mapping[str, VideoRecord], removed: Collection[str]) -> None:
        self._records, self._removed = records, removed
        self._owners = {chapter.content_id: record for record in records.values() for chapter in record.chapters}
        self._before: dict[Place, Place] = {}
        self._after: dict[Place, Place] = {}
        self._known: dict[Place, Copy | None] = {}
        """None for a file that was refused."""
        self._released: set[Place] = set()
        self.skipped: list[tuple[str, str]] = []
        """The chapters that came without the start of their published recording, each with that reason."""

    def linked(self, items: Sequence[Item]) -> list[Item]:
        """Tells each file which other it may continue."""
        linked = list(items)
        for at, before in previous_chapters([item.source for item in items]).items():
            linked[at] = replace(items[at], previous=items[before].source.path)
            self._before[items[at].place], self._after[items[before].place] = items[before].place, items[at].place
        return linked

    def settle(self, item: Item, copy: Copy | None) -> list[Copy]:
        """Returns the recordings that this file completes. One waits only for the file after its last chapter."""
        place = item.place
        if place not in self._before and place not in self._after:
            return self._recordings([copy] if copy else [])
        self._known[place], recordings = copy, []
        for near in self._before.get(place), place, self._after.get(place):
            if near and (run := self._run_through(near)):
                self._released.update(each.item.place for each in run)
                recordings += self._recordings(run)
        return recordings

    def _run_through(self, place: Place) -> list[Copy]:
        """The files that are continuous with this one. Empty until both of their ends are known."""
        if place in self._released or not (copy := self._known.get(place)):
            return []
        run = [copy]
        while run[0].continues:
            if (before := self._before[run[0].item.place]) not in self._known:
                return []
            if not (copy := self._known[before]):
                break
            run.insert(0, copy)
        while after := self._after.get(run[-1].item.place):
            if after not in self._known:
                return []
            if not ((copy := self._known[after]) and copy.continues):
                break
            run.append(copy)
        return run

    def _recordings(self, run: list[Copy]) -> list[Copy]:
        recordings: list[list[Copy]] = [[]]
        for copy in run:
            if recordings[-1] and self._belongs(copy.video_id, recordings[-1]):
                recordings[-1].append(copy)
            elif (owner := self._owners.get(copy.video_id)) and copy.video_id not in self._records:
                self.skipped.append((copy.source.name, f"it is a chapter of {owner.source} ({owner.video_id})"))
                recordings.append([])
            else:
                recordings.append([copy])
        return [joined(*copies) for copies in recordings if copies]

    def _belongs(self, content_id: str, recording: list[Copy]) -> bool:
        record = self._records.get(recording[0].video_id)
        if record and len(recording) <= len(record.chapters):
            return record.chapters[len(recording) - 1].content_id == content_id
        return all(content_id not in ids for ids in (self._records, self._removed, self._owners))
