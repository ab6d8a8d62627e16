"""What a build says when it ends."""

from collections import defaultdict
from collections.abc import Iterable

from rich.table import Table

from wildnav_data.builder.build import Outcome
from wildnav_data.builder.plan import Failure, Plan
from wildnav_data.cli.terminal import console, count, say
from wildnav_data.pipeline.job import NEW
from wildnav_data.screen.spans import KEPT, REASONS
from wildnav_format.dataset import video_id_of
from wildnav_format.schema import Seconds, VideoRecord
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS, SPLITS

MAX_VIDEO_ROWS = 100
MAX_ADVICE = 3
MAX_TIMINGS = 5


def print_plan(plan: Plan) -> None:
    if plan.settings.uses_teacher:
        from wildnav_data.cli import teaching

        teaching.print_estimate(plan)
    for job in plan.jobs:
        say(f"Would {'build' if job.footage else 'relabel'} {job.video.source}: {job.reason}")
    for name in plan.downloads:
        say(f"Would download and build {name}")
    _print_remarks("Would skip", plan.skipped, "yellow")
    _print_remarks("Would fail", plan.failures, "red")
    to_do = count(len(plan.jobs) + len(plan.downloads), "video")
    say(f"{to_do} to do, {len(plan.unchanged)} up to date. Nothing was written.")


def print_outcome(plan: Plan, outcome: Outcome, location: str) -> None:
    """The figures are those of the videos that this call named or changed."""
    records = sorted([*outcome.built, *plan.unchanged], key=lambda record: (record.source, record.video_id))
    if records:
        _print_videos(records)
        _print_time(records)
        _print_episodes(records)
    if plan.settings.uses_teacher:
        from wildnav_data.cli import teaching

        teaching.print_work(plan, records, outcome.teacher_usage)
    _print_timings(outcome)
    built = {record.video_id for record in outcome.built}
    for job in plan.jobs:
        if job.reason != NEW and job.video.video_id in built:
            say(f"{'Rebuilt' if job.footage else 'Relabelled'} {job.video.source}: {job.reason}")
    _print_remarks("Skipped", plan.skipped, "yellow")
    everything = plan.dataset.records()
    _print_leftovers(plan, everything)
    _print_remarks("Failed", outcome.failures, "red")
    say(
        f"{len(outcome.built)} built, {len(plan.unchanged)} up to date, {len(plan.skipped)} skipped, "
        f"{len(outcome.failures)} failed. {location} holds {count(len(everything), 'video')} and "
        f"{count(sum(map(_episodes, everything.values())), 'episode')}.",
        "bold",
    )


def _print_videos(records: list[VideoRecord]) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column("Video", overflow="fold")
    for heading in ("Length", "Kept", "Episodes", "FOV", "Height", "Speed"):
        table.add_column(heading, justify="right", no_wrap=True)
    for record in records[:MAX_VIDEO_ROWS]:
        table.add_row(
            record.source,
            _clock(record.duration_s),
            f"{_totals(record.seconds_by_verdict).get(KEPT, 0) / record.duration_s:.0%}",
            f"{_episodes(record):,}",
            _figure(record.fov_deg, "{:.0f}°"),
            _figure(record.camera_height_m, "{:.2f} m"),
            _figure(record.median_speed_mps, "{:.2f} m/s"),
        )
    console.print(table)
    if len(records) > MAX_VIDEO_ROWS:
        say(f"and {len(records) - MAX_VIDEO_ROWS:,} more, which the videos table lists")
    say()


def _print_time(records: list[VideoRecord]) -> None:
    total_s = sum(record.duration_s for record in records)
    dropped = _totals(part for record in records for part in record.seconds_by_verdict)
    scales = _totals(part for record in records for part in record.seconds_by_scale_source)
    rows = [("In", total_s), ("Kept", dropped.pop(KEPT, 0))]
    rows += [(f"  scale {name}", seconds) for name, seconds in scales.items()]
    rows += [("Dropped", sum(dropped.values())), *((f"  {name}", seconds) for name, seconds in dropped.items())]
    table = Table("Footage", box=None, pad_edge=False)
    for heading in ("Hours", "Time", "Share"):
        table.add_column(heading, justify="right")
    for name, seconds in rows:
        table.add_row(name, f"{seconds / 3600:,.3f}", _clock(seconds), f"{seconds / total_s:.0%}")
    console.print(table)
    say()


def _print_episodes(records: list[VideoRecord]) -> None:
    by_split = {split: sum(record.episodes_by_split.get(split, 0) for record in records) for split in SPLITS}
    if any(by_split.values()):
        say("Episodes: " + ", ".join(f"{split} {number:,}" for split, number in by_split.items()))
    else:
        say(
            f"No episodes. One needs {HISTORY_STEPS + FUTURE_STEPS} s of steady filming, facing the way you go.",
            "yellow",
        )
    if rejected := sum(record.rejected_rationales for record in records):
        say(f"{count(rejected, 'rationale')} failed a check and went unpublished; see rationale_failure.", "yellow")
    empty = [record for record in records if not _episodes(record)]
    if empty and len(empty) < len(records):
        say(f"{count(len(empty), 'video')} gave no episode:", "yellow")
    dropped = _totals(part for record in empty for part in record.seconds_by_verdict if part.name in REASONS)
    for name, seconds in list(dropped.items())[:MAX_ADVICE]:
        say(f"  {name} ({_clock(seconds)}): {REASONS[name].meaning}. {REASONS[name].advice}")


def _print_timings(outcome: Outcome) -> None:
    total_s = sum(timing.seconds for timing in outcome.timings.values())
    if outcome.built and total_s:
        slowest = sorted(outcome.timings.items(), key=lambda pair: -pair[1].seconds)[:MAX_TIMINGS]
        shares = ", ".join(f"{name} {timing.seconds / total_s:.0%}" for name, timing in slowest)
        say(f"Time: {_clock(outcome.wall_s)}, with {_clock(total_s)} of work in stages: {shares}")


def _print_leftovers(plan: Plan, records: dict[str, VideoRecord]) -> None:
    """What is not as the user may believe, in the whole dataset."""
    for record in records.values():
        if old := plan.description.old_values(record):
            how = "with --teacher URL" if all(name.startswith("teacher.") for name in old) else "from its file"
            say(f"{record.source} is still on old values of {', '.join(old)}; build it again {how}.", "yellow")
    for video_id in sorted(set(map(video_id_of, plan.dataset.files())) - records.keys()):
        say(f"{video_id} is unfinished; build it again from its file.", "yellow")
    if plan.settings.perceive.keep_faces:
        say("Heads are not blurred in this dataset (--keep-faces).", "yellow")


def _print_remarks(label: str, remarks: list[Failure], style: str) -> None:
    for remark in sorted(remarks, key=lambda remark: remark.source):
        say(f"{label} {remark.source}: {remark.text}", style)


def _totals(parts: Iterable[Seconds]) -> dict[str, float]:
    """Largest first."""
    totals: dict[str, float] = defaultdict(float)
    for part in parts:
        totals[part.name] += part.seconds
    return dict(sorted(totals.items(), key=lambda pair: -pair[1]))


def _episodes(record: VideoRecord) -> int:
    return sum(record.episodes_by_split.values())


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)
