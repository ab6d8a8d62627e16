"""What a plan changes in the published videos, and what it cannot."""

from dataclasses import replace

from wildnav_data.builder.plan import Failure, Plan
from wildnav_data.stages.pipelines import footage_id
from wildnav_flows.wording import FIELDS
from wildnav_format.schema import Video, VideoRecord

LABELS = {
    "city": FIELDS["city"],
    "platform": FIELDS["platform"],
    "given_fov_deg": FIELDS["fov"],
    "given_camera_height_m": FIELDS["camera-height"],
    "given_split": FIELDS["split"],
    "given_poses": "poses",
}


def describe_changes(plan: Plan, records: dict[str, VideoRecord]) -> None:
    """Gives old and new values to the reason of each job that changes a published video."""
    for index, job in enumerate(plan.jobs):
        if not (old := records.get(job.video.video_id)) or not job.reason.startswith("changed"):
            continue
        values = [
            (LABELS.get(name, name), getattr(old, name), getattr(job.video, name)) for name in Video.__struct_fields__
        ]
        values += [(name, was, plan.description.values[name]) for name, was in plan.description.old_values(old).items()]
        if changes := [f"{name} from {_shown(was)} to {_shown(now)}" for name, was, now in values if was != now]:
            plan.jobs[index] = replace(job, reason=f"changed {', '.join(changes)}")


def left_on_old_settings(plan: Plan, records: dict[str, VideoRecord]) -> list[Failure]:
    """The videos that the plan does not bring up to date, for want of their files."""
    jobs = {job.video.video_id: job for job in plan.jobs}
    accounted = {*plan.downloads, *(failure.source for failure in plan.failures)}
    left = []
    for video_id, record in records.items():
        job, old = jobs.get(video_id), plan.description.old_values(record)
        is_renewed = job and (job.footage or record.footage_id == footage_id(job.video, plan.settings))
        if old and not is_renewed and record.source not in accounted:
            remedy = 'add its file to "sources" in the reprocess form'
            left.append(Failure(record.source, f"it is left on the old {', '.join(old)}; {remedy}"))
    return left


def _shown(value: object) -> str:
    return "not given" if value is None else str(value)
