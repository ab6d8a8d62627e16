"""What a build has to do, worked out from the dataset and the cache without opening a video that they know."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import msgspec

from wildnav_data.dataset.dataset import LOST, Dataset, Origin, Precondition, lost_ids, video_of
from wildnav_data.dedup.originals import has_lost_original, known_duplicates
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.jobs import Footage, Job, build_id, footage_id
from wildnav_data.pipeline.sources.downloads import NO_FILE, Copy, Downloads
from wildnav_data.pipeline.sources.identifying import identify_all
from wildnav_data.pipeline.temporary import TemporaryFolder
from wildnav_data.rows import describe
from wildnav_data.settings import Layer, Settings, resolve_settings
from wildnav_data.video.sources import Source
from wildnav_format.dataset import tombstone_path
from wildnav_format.description import Description
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.schema import NO_CITY, PoseFile, Video, VideoRecord
from wildnav_format.urls import without_secrets

# A dataset with two kinds of goals, splits, labels or blurring misleads whoever trains on it.
GUARDED = (
    "episodes.",
    "label_rules_version",
    "perceive.detect",
    "perceive.keep_faces",
    "perceive.blur_score",
    "perceive.vocabulary",
)
LABEL_VALUES = ("episodes.", "label_rules_version", "teacher.")
PAID_FOR = ("teacher.explain", "teacher.model", "teacher.stride_s", "teacher.prompt_version")
"""Guarded too, once the dataset holds rationales that changing them would discard."""
SCREENING = ("vlm_screen.", "teacher.model")
"""And these, once the teacher has screened it."""
NEW = "new"


@dataclass(frozen=True, slots=True)
class Remark:
    source: str
    text: str


@dataclass(slots=True)
class Plan:
    dataset: Dataset
    settings: Settings
    description: Description
    cache: Cache
    jobs: list[Job] = field(default_factory=list)
    unchanged: list[VideoRecord] = field(default_factory=list)
    skipped: list[Remark] = field(default_factory=list)
    failures: list[Remark] = field(default_factory=list)
    downloads: list[str] = field(default_factory=list)
    """In a dry run, the web videos that would be downloaded and built. They have no id yet, and so no job."""
    downloaded: TemporaryFolder | None = None
    """The web videos that the jobs read, by id."""

    @property
    def changes_blurring(self) -> bool:
        return bool(self.dataset.precondition and self.dataset.precondition.changes_blurring)


def plan_build(
    sources: list[Source],
    dataset: Dataset,
    cache: Cache,
    asked: list[Layer],
    reprocess: bool,
    dry_run: bool = False,
    published_only: bool = False,
) -> Plan:
    """Writes nothing to the dataset. `asked` are the settings that the user gave."""
    before, records = dataset.description(), dataset.records()
    # A first build that published nothing must not leave later ones unblurred.
    blurred = {"perceive": {"detect": True, "keep_faces": False}} if not (records or dataset.removed_ids()) else {}
    settings = resolve_settings(before.settings if before else {}, blurred, *asked)
    if not settings.perceive.detect and not settings.perceive.keep_faces:
        raise UsageError("Without the detector, heads cannot be blurred. Use --detect, or accept with --keep-faces.")
    description = describe(settings.model_dump(mode="json"))
    plan = Plan(
        replace(dataset, precondition=Precondition.of(before, description, records)), settings, description, cache
    )
    if before and records and not reprocess:
        is_taught = any(record.teacher_outcomes for record in records.values())
        is_screened = bool(before.values.get("vlm_screen.enabled"))
        _refuse_changes(
            before.values, plan.description.values, GUARDED + PAID_FOR * is_taught + SCREENING * is_screened
        )

    files, removed = dataset.files(), dataset.removed_ids()
    by_content = defaultdict(list)
    for copy in _identify(plan, sources) + _download(plan, sources, records, files, dry_run, published_only):
        if copy.video_id in records or not published_only:
            by_content[copy.video_id].append(copy)
    if published_only:
        # An address that was given may be the playlist of published videos.
        names = [*(record.source for record in records.values()), *(each.name for each in sources if each.address)]
        plan.failures = [each for each in plan.failures if any(_ends_alike(each.source, name) for name in names)]
    for video_id, copies in by_content.items():
        if video_id in removed:
            undo = f"it was removed; delete {tombstone_path(video_id)} in the dataset to allow it again"
            plan.skipped += [Remark(copy.source.name, undo) for copy in copies]
            continue
        published = records.pop(video_id, None)
        video, winner = choose_copy(video_id, [copy.source for copy in copies], published, plan.skipped)
        try:
            video = described(video, winner, cache) if winner else video
        except SourceError as error:
            plan.failures.append(Remark(video.source, str(error)))
            continue
        if published and not reprocess:
            refuse_moving(published, video, settings)
        poses = winner.poses if winner else None
        best = min(copies, key=lambda copy: copy.stamp == NO_FILE)
        footage = Footage(video, best.source.path, best.stamp, settings, cache, poses)
        origin = next((copy.origin for copy in copies if copy.source is winner), None)
        add_job(plan, video, published, files, footage, origin)
    plan.skipped += [Remark(video_id, LOST) for video_id in sorted(lost_ids(dataset, files) - by_content.keys())]
    # Videos that were not named still follow the dataset's label settings, for which they need no file.
    for published in records.values():
        if not sources or any(name.startswith(LABEL_VALUES) for name in plan.description.old_values(published)):
            add_job(plan, video_of(published), published, files, None)
    if plan.downloaded:
        for video_id in by_content.keys() - {job.video.video_id for job in plan.jobs if job.footage}:
            plan.downloaded.discard(video_id)
    return plan


def footage_of(source: Source, settings: Settings, cache: Cache) -> Footage:
    """One file, outside any dataset."""
    video_id, stamp = cache.identify(source.path)
    video = described(Video(video_id=video_id, source=source.name), source, cache)
    return Footage(video, source.path, stamp, settings, cache, source.poses)


def add_job(
    plan: Plan,
    video: Video,
    old: VideoRecord | None,
    files: dict[str, int],
    footage: Footage | None,
    origin: Origin | None = None,
) -> None:
    """The least work that brings a video up to date."""
    is_held = plan.changes_blurring and old is not None and not plan.description.has_blurring(old)
    precondition = plan.dataset.precondition and msgspec.structs.replace(
        plan.dataset.precondition, replaces=old and video_of(old), origin=origin, is_held=is_held
    )
    job = partial(Job, video, plan.settings, replace(plan.dataset, precondition=precondition), cache=plan.cache)
    if old is None:
        plan.jobs.append(job(footage, NEW))
        return
    lost = _lost(old, files)
    old_values = plan.description.old_values(old)
    changes = [*(name for name in Video.__struct_fields__ if getattr(old, name) != getattr(video, name)), *old_values]
    reason = f"{lost[0]} is missing or damaged" if lost else f"changed {', '.join(changes) or 'version of wildnav'}"
    lost_footage = _has_lost_footage(old, files)
    same_footage = old.footage_id == footage_id(video, plan.settings)
    if footage and (lost_footage or not same_footage):
        plan.jobs.append(job(footage, reason))
    elif footage and has_lost_original(plan.dataset, old):
        plan.jobs.append(job(footage, "a video that it repeats is no longer in the dataset"))
    elif lost_footage:
        plan.failures.append(Remark(video.source, f"{reason}; build it again from its file"))
    elif plan.settings.teacher.explain and old_values.get("perceive.keep_faces"):
        plan.failures.append(
            Remark(
                video.source, "its heads are unblurred, so the teacher must not see it; build it again from its file"
            )
        )
    elif lost or old.build_id != build_id(video, old.footage_id, plan.settings) or (same_footage and old_values):
        plan.jobs.append(job(None, reason))
    else:
        plan.unchanged.append(old)


def _lost(record: VideoRecord, files: dict[str, int]) -> list[str]:
    return [file.path for file in record.files if files.get(file.path) != file.bytes]


def _has_lost_footage(record: VideoRecord, files: dict[str, int]) -> bool:
    return any(not path.startswith("episodes/") for path in _lost(record, files))


def _identify(plan: Plan, sources: list[Source]) -> list[Copy]:
    sources = [source for source in sources if not source.address]
    identities, copies = identify_all([source.path for source in sources], plan.cache), []
    for source in sources:
        if isinstance(identity := identities[source.path], SourceError):
            plan.failures.append(Remark(source.name, str(identity)))
        elif identity[1].size == 0:  # or a second empty file would be called a duplicate of the first
            plan.failures.append(Remark(source.name, "the file is empty; copy or download it again"))
        else:
            copies.append(Copy(source, *identity))
    return copies


def _download(
    plan: Plan,
    sources: list[Source],
    records: dict[str, VideoRecord],
    files: dict[str, int],
    dry_run: bool,
    published_only: bool,
) -> list[Copy]:
    def needs_file(source: Source, video_id: str) -> bool:
        record = records.get(video_id)
        video = video_of(record) if record else Video(video_id=video_id, source=source.name)
        if _ends_alike(source.name, video.source):  # another address of the same file says nothing about it
            video = described(video, source, plan.cache)
        is_settled = record is not None and not has_lost_original(plan.dataset, record)
        is_current = record and record.footage_id == footage_id(video, plan.settings)
        if record and is_settled and is_current and not _has_lost_footage(record, files):
            return False
        repeats = tuple(known_duplicates(plan.dataset, video_id) or ())
        footage = Footage(video, source.path, NO_FILE, plan.settings, plan.cache, repeats=repeats)
        # What the pose model looks at then depends on duplicates that are yet to be found.
        may_infer = footage.needs_model and plan.settings.vlm_screen.enabled and not is_settled
        return may_infer or plan.changes_blurring or not footage.is_cached()

    if not (sources := [source for source in sources if source.address]):
        return []
    published = {record.source: record for record in records.values()}
    height_px, removed = plan.settings.video.download_height_px, plan.dataset.removed_sources()
    downloads = Downloads(plan.cache, height_px, dry_run, removed, published, needs_file, published_only)
    plan.downloaded = downloads.folder
    downloads.fetch(sources)
    plan.failures += [Remark(*failure) for failure in downloads.failures]
    plan.downloads += downloads.wanted
    return downloads.copies


def choose_copy(
    video_id: str, copies: list[Source], published: VideoRecord | None, skipped: list[Remark]
) -> tuple[Video, Source | None]:
    """Of identical files the published one speaks for the video, or else the first. Others change nothing."""
    video = video_of(published) if published else Video(video_id=video_id, source=copies[0].name)
    # The name depends on which folder was given, so "paris/a.mp4" and "a.mp4" can be one file.
    own = [copy for copy in copies if _ends_alike(copy.name, video.source)]
    winner = min(own, key=lambda copy: copy.name != video.source, default=None)
    duplicate = f"it is a duplicate of {video.source} ({video_id})"
    skipped += [Remark(copy.name, duplicate) for copy in copies if copy is not winner]
    return video, winner


def described(video: Video, source: Source, cache: Cache) -> Video:
    """The video with whatever the source gives; the rest stays."""
    given: dict[str, Any] = {
        "city": source.city or (source.default_city if video.city == NO_CITY else None),
        "country": source.country,
        "url": source.url and without_secrets(source.url),
        "license": source.license,
        "platform": source.platform,
        "given_fov_deg": source.fov_deg,
        "given_camera_height_m": source.camera_height_m,
        "given_split": source.split,
        "given_poses": _pose_file(source, cache),
    }
    return msgspec.structs.replace(video, **{name: value for name, value in given.items() if value is not None})


def _pose_file(source: Source, cache: Cache) -> PoseFile | None:
    if source.poses is None:
        return None
    try:
        return PoseFile(
            cache.identify(source.poses)[0], source.poses_rate_hz, source.poses_offset_s, source.poses_metric
        )
    except SourceError as error:
        raise SourceError(f"its pose file {source.poses}: {error}") from None


def _ends_alike(one: str, other: str) -> bool:
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")


def _refuse_changes(before: dict[str, Any], after: dict[str, Any], guarded: tuple[str, ...]) -> None:
    changes = [
        f"{name} from {before[name]} to {value}"
        for name, value in after.items()
        if name.startswith(guarded) and before.get(name, value) != value
    ]
    if changes:
        raise UsageError(
            f"This would change {', '.join(changes)} for a dataset that already has videos. "
            "Add --reprocess to redo them, or build into a new folder."
        )


def refuse_moving(published: VideoRecord, video: Video, settings: Settings) -> None:
    by_city = settings.episodes.split_by == "city" and video.given_split is None
    if published.given_split != video.given_split or (by_city and published.city != video.city):
        raise UsageError(
            f"This would move {video.source} to another split, and a policy may have been trained on it. "
            "Add --reprocess to do so."
        )
