"""What differs between a dataset and a build, and which differences need --reprocess.

The user's changes are carried out or refused. An upgrade's are neither: old rows stay until --reprocess renews them.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import msgspec

from wildnav_data.dataset.dataset import video_of
from wildnav_data.pipeline.job import Job
from wildnav_data.settings import Settings, resolve_settings
from wildnav_format.description import Description
from wildnav_format.errors import UsageError
from wildnav_format.schema import Video, VideoRecord
from wildnav_format.vocabulary import LABEL_RULES_VERSION

# A dataset with two kinds of goals, splits, objects or blurring misleads whoever trains on it.
GUARDED = ("episodes.", "perceive.detect", "perceive.keep_faces", "perceive.blur_score", "perceive.vocabulary")
PAID_FOR = ("teacher.explain", "teacher.model", "teacher.stride_s", "teacher.prompt_version")
"""Guarded too, once the dataset holds rationales that changing them would discard."""
SCREENING = ("vlm_screen.", "teacher.model")
"""And these, once the teacher has screened it."""
LABEL_VALUES = ("episodes.", "teacher.")


def refuse_guarded_changes(before: Description, after: Description, records: Iterable[VideoRecord]) -> None:
    is_taught = any(record.teacher_outcomes for record in records)
    guarded = GUARDED + PAID_FOR * is_taught + SCREENING * bool(before.values.get("vlm_screen.enabled"))
    changes = [
        f"{name} from {before.values[name]} to {value}"
        for name, value in after.values.items()
        if name.startswith(guarded) and before.values.get(name, value) != value
    ]
    if changes:
        raise UsageError(
            f"This would change {', '.join(changes)} for a dataset that already has videos. "
            "Add --reprocess to redo them, or build into a new folder."
        )
    if before.label_rules_version > after.label_rules_version:
        raise UsageError(
            "A later version of wildnav labelled this dataset. Upgrade wildnav, or add --reprocess to label it by "
            "this version's rules."
        )


def as_known_to(record: VideoRecord, video: Video) -> Video:
    """Format 1 knew of no GPX. One may always have lain beside its video, so finding it is no change by the user."""
    return msgspec.structs.replace(video, given_gpx=None) if record.stage_versions is None else video


def asks_other_labels(job: Job, record: VideoRecord) -> bool:
    """Build ids of two versions do not compare, so this version gives one to what the record says was asked."""
    then = replace(job, video=video_of(record), settings=_label_settings(record.settings))
    return then.build_id(record.footage_id) != job.build_id(record.footage_id)


def has_old_labels(record: VideoRecord) -> bool:
    return record.label_rules_version != LABEL_RULES_VERSION


@lru_cache(maxsize=16)
def _label_settings(recorded: str) -> Settings:
    """One that did not exist then has its default."""
    settings = json.loads(recorded)
    return resolve_settings({name: settings[name] for name in ("episodes", "teacher")})
