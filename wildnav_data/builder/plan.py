"""What a build has to do, worked out from the dataset and the cache. It grows as sources are identified."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import msgspec
import pyarrow as pa

from wildnav_data.builder.changes import (
    LABEL_VALUES,
    as_known_to,
    asks_other_labels,
    has_old_labels,
    refuse_guarded_changes,
)
from wildnav_data.builder.chapters import Chapters
from wildnav_data.dataset.dataset import LOST, Dataset, Origin, Precondition, lost_ids, video_of
from wildnav_data.dedup.originals import has_lost_original, known_duplicates
from wildnav_data.io.entry import fingerprint
from wildnav_data.io.paths import Location
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.job import Job
from wildnav_data.pipeline.stage import Footage, Reader, VideoFile
from wildnav_data.pipeline.temporary import TemporaryFolder
from wildnav_data.settings import Layer, Settings, stored_layer
from wildnav_data.stages.ingest import EMPTY, Copy, Item, address_note, with_known_join
from wildnav_data.stages.pipelines import (
    checked_settings,
    footage_id,
    has_current_footage,
    has_old_footage,
    new_footage,
    stage_versions,
)
from wildnav_data.stages.recordings import RecordingMedia
from wildnav_data.stages.rows import describe
from wildnav_data.video.info import VideoInfo
from wildnav_data.video.sequences import NO_RATE
from wildnav_data.video.sources import Source
from wildnav_format.dataset import tombstone_path
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.schema import NO_CITY, PoseFile, Video, VideoRecord
from wildnav_format.urls import without_secrets

IMPORT_VERSION = 1
"""Raise it to have every import that is run again rebuild what it published."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A source that was not built, and why."""

    source: str
    text: str


Decision = Job | VideoRecord | Failure
"""A record stands for a video that is up to date."""


class Plan:
    """Writes nothing to the dataset, and reads no video."""

    def __init__(
        self, dataset: Dataset, cache: Cache, asked: list[Layer], reprocess: bool = False, published_only: bool = False
    ) -> None:
        """`asked` are the settings that the user gave."""
        before, self.records = dataset.description(), dataset.records()
        self._files, self._removed = dataset.files(), dataset.removed_sources()
        # A first build that published nothing must not leave later ones unblurred.
        blurred = {} if self.records or self._removed else {"perceive": {"detect": True, "keep_faces": False}}
        stored = stored_layer(before.settings) if before else {}
        self.settings = checked_settings(*asked, inherited=[stored, blurred])
        if not self.settings.perceive.detect and not self.settings.perceive.keep_faces:
            raise UsageError(
                "Without the detector, heads cannot be blurred. Use --detect, or accept with --keep-faces."
            )
        self.description = describe(self.settings.model_dump(mode="json"))
        self.dataset = replace(dataset, precondition=Precondition.of(before, self.description, self.records))
        self.cache, self.reprocess, self.published_only = cache, reprocess, published_only
        if before and self.records and not reprocess:
            refuse_guarded_changes(before, self.description, self.records.values())

        self.pending: list[Item] = []
        """The sources that must be read or downloaded before anything can be decided about them."""
        self.downloads: set[str] = set()
        """In a dry run, the web videos that would be downloaded and built. They have no id yet, and so no job."""
        self.downloaded = TemporaryFolder(cache.store)
        self.refused: list[Failure] = []
        """The sources that never got an id."""
        self.copies: dict[str, list[Copy]] = defaultdict(list)
        """By video id, in the run's order."""
        self._decisions: dict[str, Decision] = {}
        self._decided_as: dict[str, tuple[Any, ...]] = {}
        """What each decision rests on."""
        self._downloading: set[str] = set()
        self._needed_again: dict[tuple[Any, ...], str] = {}
        """By position, the ids of the known web videos that are pending."""
        self._rebuilt: dict[str, Job] = {}
        """The published videos that got a job, so that their records may be outdated."""
        self._by_source = {record.source: record for record in self.records.values()}
        self._removed_by_source = {source: video_id for video_id, source in self._removed.items()}
        self._addresses: dict[str, tuple[Any, ...]] = {}
        """Each web source that was taken up, with its position."""
        self._chapters = Chapters(self.records, self._removed)
        self._lost = lost_ids(dataset, self._files)
        self._names_videos = self._names_recordings = self._is_finished = False

    @property
    def changes_blurring(self) -> bool:
        return bool(self.dataset.precondition and self.dataset.precondition.changes_blurring)

    @property
    def jobs(self) -> list[Job]:
        jobs = (decision for decision in self._decisions.values() if isinstance(decision, Job))
        return sorted(jobs, key=lambda job: self.position(job.video.video_id))

    @property
    def unchanged(self) -> list[VideoRecord]:
        records = (decision for decision in self._decisions.values() if isinstance(decision, VideoRecord))
        return sorted(records, key=lambda record: self.position(record.video_id))

    @property
    def failures(self) -> list[Failure]:
        refused = self.refused
        if self.published_only:
            # An address that was given may be the playlist of published videos.
            names = [*self._by_source, *(name for name, position in self._addresses.items() if len(position[-1]) == 1)]
            refused = [each for each in refused if any(_ends_alike(each.source, name) for name in names)]
        decided = (decision for decision in self._decisions.values() if isinstance(decision, Failure))
        return sorted({*refused, *decided}, key=lambda failure: (failure.source, failure.text))

    @property
    def skipped(self) -> list[Failure]:
        skipped = [Failure(*each) for each in sorted(self._chapters.skipped)]
        for video_id in sorted(filter(self.copies.get, self.copies), key=self.position):
            video, winner = self._choose(video_id)
            why = f"it is a duplicate of {video.source} ({video_id})"
            if video_id in self._removed:
                why = f"it was removed; delete {tombstone_path(video_id)} in the dataset to allow it again"
                winner = None
            skipped += [Failure(copy.source.name, why) for copy in self.copies[video_id] if copy is not winner]
        return skipped + [Failure(video_id, LOST) for video_id in sorted(self._lost - self.copies.keys())]

    def has_old_rows(self, record: VideoRecord) -> bool:
        """Whether another version of wildnav made rows of it that only --reprocess renews."""
        return has_old_labels(record) or has_old_footage(record, self.settings)

    def position(self, video_id: str) -> tuple[Any, ...]:
        """In the run's order. Videos that were not named come last."""
        return copies[0].item.position if (copies := self.copies.get(video_id)) else (2, video_id)

    def take_up(self, items: Sequence[Item]) -> list[str]:
        """Looks sources up without reading them. Returns the ids of those that are known; the others are pending."""
        self._names_recordings |= any(item.recording for item in items)
        self._names_videos |= any(not item.recording for item in items)
        files = [item for item in items if not (item.recording or item.source.address)]
        known, found = self.cache.known_ids([item.source.path for item in files]), []
        for item in self._chapters.linked(items):
            source = item.source
            if source.address:
                # A video's own row, or else the first playlist that holds it, describes it.
                if self._addresses.get(source.name, (2,)) <= item.position:
                    continue
                self._addresses[source.name] = item.position
                copy = self._known_address(item)
            elif item.recording:
                copy = None
            elif isinstance(identity := known[source.path], SourceError) or identity[1].size == 0:
                # Or a second empty file would be called a duplicate of the first.
                found += self.refuse(item, str(identity) if isinstance(identity, SourceError) else EMPTY)
                continue
            else:
                item, media = replace(item, size=identity[1].size), VideoFile(source.path, identity[1], source.poses)
                copy = with_known_join(Copy(item, identity[0], media), self.cache) if identity[0] else None
            if copy:
                found += self.add(copy)
            else:
                self._await(item)
        return list(dict.fromkeys(found))

    def add(self, copy: Copy) -> list[str]:
        """Returns the ids of the videos whose copies this changes. A chapter waits for the rest of its recording."""
        return self._settle(copy.item, copy)

    def _settle(self, item: Item, copy: Copy | None) -> list[str]:
        return [video_id for recording in self._chapters.settle(item, copy) for video_id in self._add(recording)]

    def _add(self, copy: Copy) -> list[str]:
        changed = self._no_longer_needed(copy.item)
        if self.published_only and copy.video_id not in self.records:
            self._discard(copy)
            return changed
        copies = self.copies[copy.video_id]
        # Two playlists can hold one address. The first describes it, and either's download serves.
        for twin in [other for other in copies if copy.source.address and other.source.name == copy.source.name]:
            copies.remove(twin)
            kept, spare = (twin, copy) if twin.has_file else (copy, twin)
            self._discard(spare)
            copy = replace(kept, item=min(twin.item, copy.item, key=lambda item: item.position))
        bisect.insort(copies, copy, key=lambda copy: copy.item.position)
        return list(dict.fromkeys([*changed, copy.video_id]))

    def refuse(self, item: Item, why: str) -> list[str]:
        """A source gets no id. Returns that of the video for which it was needed, as another copy may serve."""
        self.refused.append(Failure(item.source.name, why))
        return [*self._no_longer_needed(item), *self._settle(item, None)]

    def fail(self, video_id: str, why: str) -> None:
        self._decided_as.pop(video_id, None)
        if self.copies.get(video_id):  # or else its last source was refused
            self._decisions[video_id] = Failure(self._choose(video_id)[0].source, why)

    def published_id(self, source: Source) -> str | None:
        return record.video_id if (record := self._by_source.get(source.name)) else None

    def is_needed_first(self, item: Item) -> bool:
        """Whether it looks like a published video about which the run must know before it starts.

        Moving one to another split stops the whole run. Of those whose original is gone, the first takes its place.
        """
        source = item.source
        namesakes = () if source.address else self._by_file_name.get(source.name.rpartition("/")[2], ())
        return any(
            (not self.reprocess and self._moves(record, _with_values(video_of(record), source)))
            or self._has_lost_original(record)
            for record in namesakes
        )

    def is_decided(self, video_id: str) -> bool:
        """False too where a copy that came late has changed which one speaks for the video."""
        return video_id in self._decided_as and self._decided_as[video_id] == self._basis(video_id)

    def decide(self, video_id: str) -> Job | None:
        """The least work that brings a named video up to date. It may first need downloading, and is then pending."""
        if video_id in self._removed or not self.copies.get(video_id) or video_id in self._downloading:
            return None
        old, files = self.records.get(video_id), self._files
        if old and video_id in self._rebuilt:
            old, files = self.dataset.record(video_id), self.dataset.files_of(video_id)
        video, winner = self._choose(video_id)
        try:
            video = described(video, winner, self.cache) if winner else video
        except SourceError as error:
            self.fail(video_id, str(error))
            return None
        if old and not self.reprocess and self._moves(old, video):
            raise UsageError(
                f"This would move {video.source} to another split, and a policy may have been trained on it. "
                "Add --reprocess to do so."
            )
        best = min(self.copies[video_id], key=lambda copy: (-len(copy.chapters), not copy.has_file))
        if len(best.chapters) > len(video.chapters):  # a recording only ever grows
            video = msgspec.structs.replace(video, chapters=best.chapters)
        if isinstance(best.media, RecordingMedia):
            decision = self._import(video, old, files, winner)
        else:
            assert isinstance(best.media, VideoFile)
            poses, gpx = (winner.source.poses, winner.source.gpx) if winner else (None, None)
            media = replace(best.media, poses_path=poses, gpx_path=gpx)
            footage = new_footage(video, media, self.settings, self.cache)
            decision = self._least_work(video, old, files, footage, winner.origin if winner else None)
        if isinstance(decision, Job) and decision.footage and (missing := video.chapters[len(best.chapters) :]):
            remedy = "give every chapter, with the same values and no pose file"
            decision = Failure(video.source, f"building it again needs its chapter {missing[0].source}; {remedy}")
        if isinstance(decision, Job) and decision.footage and not best.has_file and self._needs_file(decision):
            self.copies[video_id].remove(wanted := winner or best)
            self._decisions.pop(video_id, None)
            self._decided_as.pop(video_id, None)
            self._needed_again[wanted.item.position] = video_id
            self._downloading.add(video_id)
            self._await(wanted.item)
            return None
        self._decided_as[video_id] = self._basis(video_id)
        if isinstance(decision, VideoRecord) and decision != self.records[video_id] and video_id in self._rebuilt:
            self._decisions[video_id] = self._rebuilt[video_id]  # it is up to date only because this run has built it
            return None
        self._decisions[video_id] = decision
        if old and isinstance(decision, Job):
            self._rebuilt[video_id] = decision
        return decision if isinstance(decision, Job) else None

    def finish(self) -> list[Job]:
        """Once nothing is pending. Videos that were not named still follow the label settings, which need no file."""
        if self._is_finished or (self._names_recordings and self.settings.uses_teacher):
            return []
        self._is_finished, jobs = True, []
        for video_id, record in self.records.items():
            if self.copies.get(video_id) or record.source in self.downloads:
                continue
            has_old_values = any(name.startswith(LABEL_VALUES) for name in self.description.old_values(record))
            if not self._names_videos or has_old_values or (self.reprocess and has_old_labels(record)):
                decision = self._least_work(video_of(record), record, self._files, None)
                jobs += [decision] if isinstance(decision, Job) else []
                if isinstance(decision, Job) or not self._names_recordings:
                    self._decisions[video_id] = decision
        return jobs

    def reads_file(self, video_id: str) -> bool:
        return isinstance(job := self._decisions.get(video_id), Job) and job.footage is not None

    def discard_downloads(self, video_id: str) -> None:
        for index, copy in enumerate(copies := self.copies.get(video_id, [])):
            if self._discard(copy):
                copies[index] = Copy.without_file(copy.item, video_id, copy.origin)

    def _discard(self, copy: Copy) -> bool:
        if is_download := bool(copy.source.address and copy.has_file):
            self.downloaded.discard(copy.media.paths[0].parent.name)
        return is_download

    def _no_longer_needed(self, item: Item) -> list[str]:
        if not (video_id := self._needed_again.pop(item.position, None)):
            return []
        self._downloading.remove(video_id)
        return [video_id]

    def _has_lost_original(self, record: VideoRecord) -> bool:
        try:
            return has_lost_original(self.dataset, record)
        except (FileNotFoundError, pa.ArrowException):  # its spans are damaged, and it is rebuilt anyway
            return False

    @cached_property
    def _by_file_name(self) -> dict[str, list[VideoRecord]]:
        found = defaultdict(list)
        for record in self.records.values():
            found[record.source.rpartition("/")[2]].append(record)
        return found

    def _await(self, item: Item) -> None:
        if item.source.address and find_spec("yt_dlp") is None:
            raise UsageError("Videos on the web need yt-dlp: pip install 'wildnav[web]'")
        self.pending.append(item)

    def _known_address(self, item: Item) -> Copy | None:
        """Without asking the site."""
        if video_id := self._removed_by_source.get(item.source.name) or self.published_id(item.source):
            return Copy.without_file(item, video_id)
        origin = address_note(self.cache, item.source, self.settings.video.download_height_px).find(Origin)
        return Copy.without_file(item, origin.video_id, origin) if origin else None

    def _choose(self, video_id: str) -> tuple[Video, Copy | None]:
        """Of identical files the published one speaks for the video, or else the first. Others change nothing."""
        copies, published = self.copies[video_id], self.records.get(video_id)
        video = video_of(published) if published else Video(video_id=video_id, source=copies[0].source.name)
        if not published and copies[0].item.recording:
            video = msgspec.structs.replace(video, platform="robot")
        # The name depends on which folder was given, so "paris/a.mp4" and "a.mp4" can be one file.
        own = [copy for copy in copies if _ends_alike(copy.source.name, video.source)]
        return video, min(own, key=lambda copy: copy.source.name != video.source, default=None)

    def _basis(self, video_id: str) -> tuple[Any, ...]:
        winner = self._choose(video_id)[1]
        chapters = max(len(copy.chapters) for copy in self.copies[video_id])
        return self.position(video_id), winner and winner.item.position, chapters

    def _moves(self, published: VideoRecord, video: Video) -> bool:
        by_city = self.settings.episodes.split_by == "city" and video.given_split is None
        return published.given_split != video.given_split or (by_city and published.city != video.city)

    def _least_work(
        self,
        video: Video,
        old: VideoRecord | None,
        files: dict[str, int],
        footage: Footage | None,
        origin: Origin | None = None,
        settings: Settings | None = None,
    ) -> Decision:
        description = describe(settings.model_dump(mode="json")) if settings else self.description
        settings = settings or self.settings
        assert self.dataset.precondition
        precondition = msgspec.structs.replace(
            self.dataset.precondition,
            replaces=old and video_of(old),
            origin=origin,
            is_held=self.changes_blurring and old is not None and not description.has_blurring(old),
        )
        dataset = replace(self.dataset, precondition=precondition)
        job = Job(video, settings, dataset, self.cache, footage, footage_id(video, settings), stage_versions())
        if old is None:
            return job
        video = as_known_to(old, video)
        lost = [file.path for file in self.dataset.lost_files(old.files, files)]
        lost_footage = any(not path.startswith("episodes/") for path in lost)
        old_values = description.old_values(old)
        changes = [*(key for key in Video.__struct_fields__ if getattr(old, key) != getattr(video, key)), *old_values]
        reason = f"changed {', '.join(changes) or ('a stage or wildnav' if settings.stages else 'version of wildnav')}"
        reason = f"{lost[0]} is missing or damaged" if lost else reason
        job = replace(job, reason=reason, published=old, has_current_footage=has_current_footage(old, video, settings))
        is_renewed = self.reprocess and has_old_footage(old, settings)
        if footage and (lost_footage or is_renewed or not job.has_current_footage):
            return job
        if footage and has_lost_original(self.dataset, old):
            return replace(job, reason="a video that it repeats is no longer in the dataset")
        if lost_footage:
            return Failure(video.source, f"{reason}; build it again from its file")
        if settings.teacher.explain and old_values.get("perceive.keep_faces"):
            why = "its heads are unblurred, so the teacher must not see it; build it again from its file"
            return Failure(video.source, why)
        job = replace(job, video=video, footage=None)
        is_changed = asks_other_labels(job, old) or (job.has_current_footage and old_values)
        return job if lost or is_changed or (self.reprocess and has_old_labels(old)) else old

    def _import(self, video: Video, old: VideoRecord | None, files: dict[str, int], winner: Copy | None) -> Decision:
        """An import asks no teacher, and its row says so. A later build has it explain the episodes."""
        if winner is None:
            return self._least_work(video, old, files, None)
        settings = self._settings_without_teacher
        footage = new_footage(video, winner.media, settings, self.cache)
        if not (old and old.teacher_outcomes and self.settings.teacher.explain):
            return self._least_work(video, old, files, footage, settings=settings)
        # One that the teacher has explained keeps its rationales, for which the dataset's own settings are needed.
        taught = settings.model_copy(update={"teacher": self.settings.teacher})
        if not isinstance(job := self._least_work(video, old, files, footage, settings=taught), Job):
            return job
        if self.reprocess:
            return replace(job, settings=settings, footage=footage)
        why = f"{job.reason}, and importing it again discards the teacher's rationales; add --reprocess to do so"
        return Failure(video.source, why)

    @cached_property
    def _settings_without_teacher(self) -> Settings:
        teacher, screen = self.settings.teacher, self.settings.vlm_screen
        off = {
            "teacher": teacher.model_copy(update={"explain": False}),
            "vlm_screen": screen.model_copy(update={"enabled": False}),
        }
        return self.settings.model_copy(update=off)

    def _needs_file(self, job: Job) -> bool:
        """Unless the cache has the result of every stage that reads it."""
        footage = job.footage
        assert footage
        if self.changes_blurring or not (info := footage.entry(Reader).find(VideoInfo)):
            return True
        duplicates = known_duplicates(self.dataset, job.video.video_id)
        is_settled = job.published and duplicates is not None and not self._has_lost_original(job.published)
        footage = replace(footage, known_info=info, duplicates=tuple(duplicates or ()))
        return not all(
            (is_settled or not step.follows_duplicates) and footage.entry(type(step.stage), clip).is_whole()
            for step in footage.steps.values()
            if step.stage.reads_media
            for clip in (footage.clips if step.stage.scope == "clip" else [None])
        )


def described(video: Video, copy: Copy, cache: Cache) -> Video:
    """The video with whatever its source gives; the rest stays."""
    source = copy.source
    video = _with_values(video, source)
    if source.is_images and video.given_image_rate_hz is None:
        raise SourceError(NO_RATE)
    if isinstance(copy.media, RecordingMedia):
        # An import's options go into `given_poses`, so that changing one rebuilds the video.
        poses = PoseFile(fingerprint(copy.media.identified, IMPORT_VERSION), rate_hz=None, offset_s=0.0, metric=True)
        rig = copy.media.recording.rig
        return msgspec.structs.replace(
            video, given_fov_deg=rig.fov_deg, given_camera_height_m=rig.camera_height_m, given_poses=poses
        )
    video = msgspec.structs.replace(video, given_gpx=source.gpx and _file_id("GPX", source.gpx, cache))
    if source.poses is None:
        return video
    content_id = _file_id("pose", source.poses, cache)
    poses = PoseFile(content_id, source.poses_rate_hz, source.poses_offset_s, source.poses_metric)
    return msgspec.structs.replace(video, given_poses=poses)


def _file_id(kind: str, path: Location, cache: Cache) -> str:
    try:
        return cache.identify(path)[0]
    except SourceError as error:
        raise SourceError(f"its {kind} file {path}: {error}") from None


def _with_values(video: Video, source: Source) -> Video:
    values: dict[str, Any] = {
        "city": source.city or (source.default_city if video.city == NO_CITY else None),
        "country": source.country,
        "url": source.url and without_secrets(source.url),
        "license": source.license,
        "platform": source.platform,
        "given_fov_deg": source.fov_deg,
        "given_camera_height_m": source.camera_height_m,
        "given_image_rate_hz": source.image_rate_hz if source.is_images else None,
        "given_split": source.split,
    }
    return msgspec.structs.replace(video, **{name: value for name, value in values.items() if value is not None})


def _ends_alike(one: str, other: str) -> bool:
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")
