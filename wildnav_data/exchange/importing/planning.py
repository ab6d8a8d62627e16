"""What an import has to do. Recordings are planned by the rules of videos: ids, tombstones and guarded settings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from wildnav_data.exchange.importing.footage import IMPORT_VERSION, RecordingFootage, stamps_of
from wildnav_data.exchange.importing.recording import Identity, Recording
from wildnav_data.pipeline.blurring import refuse_partial_change
from wildnav_data.pipeline.building import open_stores
from wildnav_data.pipeline.cache import Cache, fingerprint
from wildnav_data.pipeline.given import Given
from wildnav_data.pipeline.plan import Plan, Remark, add_job, choose_copy, described, plan_build, refuse_moving
from wildnav_data.pipeline.runs import cause
from wildnav_data.rows import describe
from wildnav_data.settings import Settings, resolve_settings
from wildnav_data.video.sources import Source
from wildnav_format.dataset import tombstone_path
from wildnav_format.errors import SourceError
from wildnav_format.remote import FileVersion
from wildnav_format.schema import PoseFile, Video, VideoRecord

Copies = dict[str, tuple[Recording, Identity, list[FileVersion]]]
"""By name, the recordings that have one id, each with the stamps of its files."""


def plan_import(given: Given, recordings: Sequence[Recording]) -> Plan:
    dataset, cache = open_stores(given, may_be_new=True)
    # With no sources, this settles the settings and relabels whichever videos they leave behind.
    others = plan_build([], dataset, cache, given.settings_layers(), given.reprocess)
    plan = Plan(others.dataset, others.settings, others.description, cache)
    records, files, removed = dataset.records(), dataset.files(), dataset.removed_ids()
    named = _identify(recordings, cache, plan.failures)
    for video_id, copies in named.items():
        if video_id in removed:
            undo = f"it was removed; delete {tombstone_path(video_id)} in the dataset to allow it again"
            plan.skipped += [Remark(name, undo) for name in copies]
            continue
        published = records.get(video_id)
        sources = [given.fill(Source(Path(name), name)) for name in copies]
        video, winner = choose_copy(video_id, sources, published, plan.skipped)
        if published is None:
            video = msgspec.structs.replace(video, platform="robot")
        if winner is None:
            add_job(plan, video, published, files, None)
            continue
        recording, identity, stamps = copies[winner.name]
        video = _with_rig(described(video, winner, cache), recording, identity)
        if published and not given.reprocess:
            refuse_moving(published, video, plan.settings)
        settings = _without_teacher(plan.settings)
        # A rendered walk has no file.
        file, stamp = (recording.files[0], stamps[0]) if stamps else (Path(), FileVersion(0, 0, ""))
        footage = RecordingFootage(
            video, file, stamp, settings, cache, recording=recording, identity=identity, stamps=stamps
        )
        _add(plan, published, files, footage, given.reprocess)
    plan.jobs += [job for job in others.jobs if job.video.video_id not in named and not job.settings.uses_teacher]
    refuse_partial_change(plan)
    return plan


def _identify(recordings: Sequence[Recording], cache: Cache, failures: list[Remark]) -> dict[str, Copies]:
    copies: dict[str, Copies] = defaultdict(dict)
    for recording in recordings:
        try:
            if any(file.is_file() and not file.stat().st_size for file in recording.files):
                raise SourceError("the file is empty; copy or download it again")
            stamps, identity = stamps_of(recording), recording.identify(cache)
            copies[identity.video_id][recording.name] = recording, identity, stamps
        except (SourceError, OSError) as error:
            failures.append(Remark(recording.name, cause(error)))
    return copies


def _with_rig(video: Video, recording: Recording, identity: Identity) -> Video:
    """The options go into `given_poses`, so that changing one rebuilds the video."""
    poses = PoseFile(fingerprint(identity, IMPORT_VERSION), rate_hz=None, offset_s=0.0, metric=True)
    rig = recording.rig
    return msgspec.structs.replace(
        video, given_fov_deg=rig.fov_deg, given_camera_height_m=rig.camera_height_m, given_poses=poses
    )


def _without_teacher(settings: Settings) -> Settings:
    """An import asks no teacher, and its row says so. A later build has it explain the episodes."""
    if not settings.uses_teacher:
        return settings
    off = {"teacher": {"explain": False}, "vlm_screen": {"enabled": False}, "device": settings.device}
    return resolve_settings(settings.model_dump(mode="json"), off)


def _add(
    plan: Plan, old: VideoRecord | None, files: dict[str, int], footage: RecordingFootage, reprocess: bool
) -> None:
    """One that the teacher has explained keeps its rationales, for which the dataset's own settings are needed."""
    is_taught = bool(old and old.teacher_outcomes and plan.settings.teacher.explain)
    settings = footage.settings.model_copy(update={"teacher": plan.settings.teacher}) if is_taught else footage.settings
    own = replace(plan, settings=settings, description=describe(settings.model_dump(mode="json")), jobs=[])
    add_job(own, footage.video, old, files, footage)
    for job in own.jobs:
        if not is_taught:
            plan.jobs.append(job)
        elif reprocess:
            plan.jobs.append(replace(job, settings=footage.settings, footage=footage))
        else:
            why = f"{job.reason}, and importing it again discards the teacher's rationales; add --reprocess to do so"
            plan.failures.append(Remark(footage.video.source, why))
