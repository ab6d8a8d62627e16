"""What a build says when it ends, as lines and tables. The command prints them, and the flows make an artifact."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from wildnav_data.builder.build import Outcome
from wildnav_data.builder.plan import Failure, Plan
from wildnav_data.builder.teacher import estimate
from wildnav_data.cli.terminal import Block, Line, Table, count, waiting
from wildnav_data.pipeline.job import NEW, Job
from wildnav_data.pipeline.stage import VideoFile
from wildnav_data.screen.spans import KEPT, REASONS
from wildnav_data.video.sources import misnamed_gpx_files
from wildnav_format.dataset import video_id_of
from wildnav_format.schema import FIRST_ATTEMPT, RETRY, Seconds, VideoRecord
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS, SPLITS

if TYPE_CHECKING:
    from wildnav_data.teacher.client import Usage

MAX_VIDEO_ROWS = 100
MAX_ADVICE = 3
MAX_TIMINGS = 5

Records = Sequence[VideoRecord]
Reason = Callable[[Job], str]
"""Says why a video is built."""


def of_plan(plan: Plan) -> Iterator[Block]:
    yield from planned_work(plan)
    yield from _failure_lines("Would fail", plan.failures, "red")
    to_do = count(len(plan.jobs) + len(plan.downloads), "video")
    yield Line(f"{to_do} to do, {len(plan.unchanged)} up to date. Nothing was written.")


def of_outcome(plan: Plan, outcome: Outcome, location: str) -> Iterator[Block]:
    """The figures are those of the videos that this call named or changed."""
    if records := by_source([*outcome.built, *plan.unchanged]):
        yield from (*video_table(records), Line(), footage_table(records), Line(), *episode_lines(records))
        for name, seconds in main_drop_reasons(records):
            yield Line(f"  {name} ({clock(seconds)}): {REASONS[name].meaning}. {REASONS[name].advice}")
    yield from source_lines(plan, records)
    yield from teacher_lines(plan, records, outcome.teacher_usage)
    yield from _timing_lines(outcome)
    everything = plan.dataset.records()
    yield from change_lines(plan, outcome)
    yield from warning_lines(plan, everything)
    yield from _failure_lines("Failed", outcome.failures, "red")
    yield Line(
        f"{len(outcome.built)} built, {len(plan.unchanged)} up to date, {len(plan.skipped)} skipped, "
        f"{len(outcome.failures)} failed. {dataset_totals(location, everything)}",
        "bold",
    )


def planned_work(plan: Plan, reason: Reason = lambda job: job.reason) -> Iterator[Line]:
    if plan.settings.uses_teacher:
        yield _teacher_estimate(plan)
    for job in plan.jobs:
        yield Line(f"Would {'build' if job.footage else 'relabel'} {job.video.source}: {reason(job)}")
    for name in sorted(plan.downloads):
        yield Line(f"Would download and build {name}")
    yield from _failure_lines("Would skip", plan.skipped, "yellow")
    rebuilt = {job.video.video_id for job in plan.jobs}
    yield from old_row_lines(plan, (record for key, record in plan.records.items() if key not in rebuilt))


def video_table(records: Records) -> Iterator[Block]:
    rows = [
        (
            record.source,
            clock(record.duration_s),
            f"{_totals(record.seconds_by_verdict).get(KEPT, 0) / record.duration_s:.0%}",
            f"{_episodes(record):,}",
            _figure(record.fov_deg, "{:.0f}°"),
            _figure(record.camera_height_m, "{:.2f} m"),
            _figure(record.median_speed_mps, "{:.2f} m/s"),
        )
        for record in records[:MAX_VIDEO_ROWS]
    ]
    yield Table(("Video", "Length", "Kept", "Episodes", "FOV", "Height", "Speed"), rows)
    if len(records) > MAX_VIDEO_ROWS:
        yield Line(f"and {len(records) - MAX_VIDEO_ROWS:,} more, which the videos table lists")


def footage_table(records: Records, label: Callable[[str], str] = str) -> Table:
    """`label` is given the code of each reason for dropping footage."""
    total_s = sum(record.duration_s for record in records)
    dropped = _totals(part for record in records for part in record.seconds_by_verdict)
    scales = _totals(part for record in records for part in record.seconds_by_scale_source)
    rows = [("In", total_s), ("Kept", dropped.pop(KEPT, 0))]
    rows += [(f"  scale {name}", seconds) for name, seconds in scales.items()]
    rows += [("Dropped", sum(dropped.values())), *((f"  {label(name)}", seconds) for name, seconds in dropped.items())]
    cells = [(name, f"{seconds / 3600:,.3f}", clock(seconds), f"{seconds / total_s:.0%}") for name, seconds in rows]
    return Table(("Footage", "Hours", "Time", "Share"), cells)


def episode_lines(records: Records) -> Iterator[Line]:
    by_split = {split: sum(record.episodes_by_split.get(split, 0) for record in records) for split in SPLITS}
    if any(by_split.values()):
        yield Line("Episodes: " + ", ".join(f"{split} {number:,}" for split, number in by_split.items()))
    else:
        yield Line(
            f"No episodes. One needs {HISTORY_STEPS + FUTURE_STEPS} s of steady filming, facing the way you go.",
            "yellow",
        )
    if rejected := sum(record.rejected_rationales for record in records):
        yield Line(
            f"{count(rejected, 'rationale')} failed a check and went unpublished; see rationale_failure.", "yellow"
        )
    if 0 < (empty := sum(not _episodes(record) for record in records)) < len(records):
        yield Line(f"{count(empty, 'video')} gave no episode:", "yellow")


def main_drop_reasons(records: Records) -> list[tuple[str, float]]:
    """Of the videos that gave no episode, with the seconds that each reason cost."""
    parts = (part for record in records if not _episodes(record) for part in record.seconds_by_verdict)
    return list(_totals(part for part in parts if part.name in REASONS).items())[:MAX_ADVICE]


def source_lines(plan: Plan, records: Records) -> Iterator[Line]:
    """Where a file's metadata or a GPX file did other than the user may expect."""
    if retimed := [f"{record.source} ({record.time_scale:.3g}x)" for record in records if record.time_scale != 1]:
        yield Line(f"Undid the speed that the metadata states, as slow motion or time-lapse: {_listed(retimed)}.")
    scales = ((record, _totals(record.seconds_by_scale_source)) for record in records if record.given_gpx)
    if unused := [record.source for record, sources in scales if sources and "gps" not in sources]:
        yield Line(
            f"The GPX file did not give the scale, since it is imprecise, does not fit the path, or is less sure than "
            f"another cue: {_listed(unused)}.",
            "yellow",
        )
    files = [(copy.source, copy.media) for copy in chain(*plan.copies.values()) if isinstance(copy.media, VideoFile)]
    misnamed = misnamed_gpx_files(source for source, _ in files)
    misnamed += [each.gpx_path.name for _, file in files for each in file.later_chapters if each.gpx_path]
    if misnamed:
        yield Line(
            f"Not read, since a GPX file needs the name of its video or first chapter: {_listed(misnamed)}.", "yellow"
        )


def teacher_lines(plan: Plan, records: Records, usage: "Usage | None") -> Iterator[Line]:
    if not plan.settings.uses_teacher:
        return
    outcomes: Counter[str] = Counter()
    for record in records:
        outcomes.update({outcome.name: outcome.episodes for outcome in record.teacher_outcomes})
    if asked := outcomes.total():
        first, retried = outcomes.pop(FIRST_ATTEMPT, 0), outcomes.pop(RETRY, 0)
        causes = ", ".join(f"{name} {number:,}" for name, number in outcomes.most_common())
        yield Line(
            f"Teacher: {first + retried:,} of {count(asked, 'rationale')} accepted ({(first + retried) / asked:.0%}), "
            f"{first:,} at the first attempt ({first / asked:.0%}); {outcomes.total():,} rejected"
            + (f" ({causes})" if causes else "")
        )
        if not plan.settings.perceive.detect:
            yield Line("Without the detector, the hindsight check knows of no objects (--no-detect).", "yellow")
    if usage and usage.replies:
        yield Line(
            f"Teacher, this run: {count(usage.replies, 'answer')} in {usage.busy_s:,.1f} s, "
            f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out"
        )
    else:
        yield Line("Teacher, this run: no answers were paid for")


def change_lines(plan: Plan, outcome: Outcome, reason: Reason = lambda job: job.reason) -> Iterator[Line]:
    """The published videos that were built again, and the sources that were skipped."""
    built = {record.video_id for record in outcome.built}
    for job in plan.jobs:
        if job.reason != NEW and job.video.video_id in built:
            yield Line(f"{'Rebuilt' if job.footage else 'Relabelled'} {job.video.source}: {reason(job)}")
    yield from _failure_lines("Skipped", plan.skipped, "yellow")


def warning_lines(plan: Plan, records: dict[str, VideoRecord]) -> Iterator[Line]:
    """What is not as the user may believe, in the whole dataset."""
    for record in records.values():
        if old := plan.description.old_values(record):
            how = "with --teacher URL" if all(name.startswith("teacher.") for name in old) else "from its file"
            yield Line(f"{record.source} is still on old values of {', '.join(old)}; build it again {how}.", "yellow")
    yield from old_row_lines(plan, records.values())
    for video_id in sorted(set(map(video_id_of, plan.dataset.files())) - records.keys()):
        yield Line(f"{video_id} is unfinished; build it again from its file.", "yellow")
    if plan.settings.perceive.keep_faces:
        yield Line("Heads are not blurred in this dataset (--keep-faces).", "yellow")


def old_row_lines(plan: Plan, records: Iterable[VideoRecord]) -> Iterator[Line]:
    if names := [record.source for record in by_source(filter(plan.has_old_rows, records))]:
        yield Line(
            f"Another version of wildnav made the rows of {count(len(names), 'video')}, and they are kept. Building "
            f"from the source with --reprocess renews them: {_listed(names)}.",
            "yellow",
        )


def dataset_totals(location: str, records: dict[str, VideoRecord]) -> str:
    episodes = sum(map(_episodes, records.values()))
    return f"{location} holds {count(len(records), 'video')} and {count(episodes, 'episode')}."


def by_source(records: Iterable[VideoRecord]) -> Records:
    return sorted(records, key=lambda record: (record.source, record.video_id))


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"


def _teacher_estimate(plan: Plan) -> Line:
    with waiting("Estimating the teacher's work"):
        work, settings = estimate(plan.jobs), plan.settings.teacher
    if not work.rationales + work.windows:
        return Line("Would ask the teacher nothing.")
    windows = f" and the screening of {count(work.windows, 'window')}" if work.windows else ""
    bound = "at most " if any(job.footage for job in plan.jobs) else ""
    return Line(
        f"Would ask {settings.model} for {bound}{count(work.rationales, 'rationale')} (one in {settings.stride_s} s)"
        f"{windows}: about {work.input_tokens:,} tokens in, and up to {settings.max_tokens:,} out for each. "
        f"Retries can make that {settings.attempts} times as much."
    )


def _timing_lines(outcome: Outcome) -> Iterator[Line]:
    total_s = sum(timing.seconds for timing in outcome.timings.values())
    if outcome.built and total_s:
        slowest = sorted(outcome.timings.items(), key=lambda pair: -pair[1].seconds)[:MAX_TIMINGS]
        shares = ", ".join(f"{name} {timing.seconds / total_s:.0%}" for name, timing in slowest)
        yield Line(f"Time: {clock(outcome.wall_s)}, with {clock(total_s)} of work in stages: {shares}")


def _failure_lines(label: str, failures: list[Failure], style: str) -> Iterator[Line]:
    for failure in sorted(failures, key=lambda failure: failure.source):
        yield Line(f"{label} {failure.source}: {failure.text}", style)


def _totals(parts: Iterable[Seconds]) -> dict[str, float]:
    """Largest first."""
    totals: dict[str, float] = defaultdict(float)
    for part in parts:
        totals[part.name] += part.seconds
    return dict(sorted(totals.items(), key=lambda pair: -pair[1]))


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_VIDEO_ROWS:,} more" if len(names) > MAX_VIDEO_ROWS else ""
    return ", ".join(names[:MAX_VIDEO_ROWS]) + more


def _episodes(record: VideoRecord) -> int:
    return sum(record.episodes_by_split.values())


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)
