"""How a build's flow run ends: its artifact and its final state."""

import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from PIL import Image, ImageDraw
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, Failed, State

from wildnav_data.builder.build import Outcome
from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.plan import Failure, Plan
from wildnav_data.cli import summary
from wildnav_data.cli.terminal import Block, Line, count
from wildnav_data.pipeline.job import Job
from wildnav_data.screen.spans import REASONS
from wildnav_flows import markdown
from wildnav_flows.markdown import MAX_ROWS
from wildnav_flows.runs import SUMMARY, in_form_words
from wildnav_flows.wording import FIELDS
from wildnav_format.camera import camera_of
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.folder import thread_map
from wildnav_format.overlay import TRUE_WIDTH_M, project_path
from wildnav_format.parquet import rows_at
from wildnav_format.schema import Chapter, Row, Video
from wildnav_format.snapshot import Shard, Snapshot

LABELS = {
    "city": FIELDS["city"],
    "platform": FIELDS["platform"],
    "given_fov_deg": FIELDS["fov"],
    "given_camera_height_m": FIELDS["camera-height"],
    "given_image_rate_hz": FIELDS["image-rate"],
    "given_split": FIELDS["split"],
    "given_poses": "poses",
    "given_gpx": "GPX file",
}
PREVIEWS_TITLE = "### Episodes"
MAX_PREVIEWS, PREVIEW_COLUMNS = 6, 3
PREVIEW_PX, PREVIEW_QUALITY = 256, 70
"""Small, since Prefect's database keeps them for every run."""
PATH_COLOUR = (0, 220, 120, 110)


def built(options: BuildOptions, plan: Plan, outcome: Outcome, waiting: Sequence[Failure]) -> State:
    headline = f"{count(len(outcome.built), 'video')} built, {len(plan.unchanged):,} up to date"
    headline += f", {len(plan.skipped):,} skipped" if plan.skipped else ""
    everything = plan.dataset.records()
    blocks = [*_own_work(plan, outcome), *summary.warning_lines(plan, everything)]
    older = sorted((record.source, record.city) for record in plan.unchanged)
    details = [
        *_section("This run", blocks),
        *preview_section(options.out, {record.video_id for record in outcome.built}),
        *timing_section(outcome),
        *markdown.section("Built earlier, and up to date", ["Video", "City"], older),
        markdown.paragraph(summary.dataset_totals(options.out, everything)),
    ]
    return conclude(headline, [*outcome.failures, *_left_on_old_settings(plan)], waiting, details)


def planned(plan: Plan) -> State:
    to_do = count(len(plan.jobs) + len(plan.downloads), "video")
    headline = f"A dry run: {to_do} to do, {len(plan.unchanged):,} up to date"
    details = [
        *_section("The plan", summary.planned_work(plan, partial(reason_for, plan=plan))),
        "Nothing was written.",
    ]
    return conclude(headline, [*plan.failures, *_left_on_old_settings(plan)], (), details)


def conclude(
    headline: str, failures: Sequence[Failure], waiting: Sequence[Failure], details: Sequence[str] = ()
) -> State:
    headline += f", {len(waiting):,} left for the next sweep" if waiting else ""
    headline += f", {len(failures):,} failed." if failures else "."
    parts = [
        f"**{headline}**",
        *markdown.section("Failed", ["Source", "Why"], _rows(failures)),
        *markdown.section("Left for the next sweep", ["Source", "Why"], _rows(waiting)),
        *details,
    ]
    create_markdown_artifact("\n\n".join(parts), **SUMMARY)
    for source, cause in _rows(failures)[:MAX_ROWS]:
        get_run_logger().error("%s: %s", source, cause)
    return (Failed if failures else Completed)(message=headline)


def reason_for(job: Job, plan: Plan) -> str:
    """Why a video is built, with the old and the new value of each change."""
    changes = []
    if (old := job.published) and job.reason.startswith("changed"):
        values = [
            (LABELS.get(name, name), getattr(old, name), getattr(job.video, name)) for name in Video.__struct_fields__
        ]
        values += [(name, was, plan.description.values[name]) for name, was in plan.description.old_values(old).items()]
        changes = [f"{name} from {_shown(was)} to {_shown(now)}" for name, was, now in values if was != now]
    return in_form_words(f"changed {', '.join(changes)}" if changes else job.reason)


def timing_section(outcome: Outcome) -> list[str]:
    """Where the time went, by stage, with the slowest first."""
    timings = sorted(outcome.timings.items(), key=lambda pair: -pair[1].seconds)
    if not (total_s := sum(timing.seconds for _, timing in timings)):
        return []
    headings = ["Stage", "Tasks", "Cached", "Time", "Share", "GPU time"]
    width = len(headings) if any(timing.gpu_seconds for _, timing in timings) else -1
    rows = [
        [
            name,
            # Decoding is timed apart, within other stages' tasks.
            *(f"{number:,}" if timing.tasks else "-" for number in (timing.tasks, timing.cached)),
            _duration(timing.seconds),
            f"{timing.seconds / total_s:.0%}",
            _duration(timing.gpu_seconds) if timing.gpu_seconds else "-",
        ][:width]
        for name, timing in timings
    ]
    return [
        *markdown.section("Where the time went", headings[:width], rows),
        f"The build took {_duration(outcome.wall_s)}. Its stages worked for {_duration(total_s)}, summed over workers.",
    ]


def _own_work(plan: Plan, outcome: Outcome) -> Iterator[Block]:
    """Unlike the command's figures, these leave out the videos that were up to date."""
    if records := summary.by_source(outcome.built):
        yield from summary.video_table(records)
        yield summary.footage_table(records, lambda code: REASONS[code].meaning if code in REASONS else code)
        yield from summary.episode_lines(records)
        for code, seconds in summary.main_drop_reasons(records):
            yield Line(f"Dropped {summary.clock(seconds)}, because {REASONS[code].meaning}. {REASONS[code].advice}")
    yield from summary.source_lines(plan, records)
    yield from summary.teacher_lines(plan, records, outcome.teacher_usage)
    yield from summary.change_lines(plan, outcome, partial(reason_for, plan=plan))


def _left_on_old_settings(plan: Plan) -> list[Failure]:
    """The videos that reprocessing does not bring up to date, since their files were not given."""
    if not plan.reprocess:
        return []
    renewed = {job.video.video_id for job in plan.jobs if job.footage or job.has_current_footage}
    reported = {*plan.downloads, *(failure.source for failure in plan.failures)}
    remedy = 'add its file to "sources" in the reprocess form'
    return [
        Failure(record.source, f"it is left on the old {', '.join(old)}; {remedy}")
        for video_id, record in plan.records.items()
        if video_id not in renewed and record.source not in reported and (old := plan.description.old_values(record))
    ]


def _section(title: str, blocks: Iterable[Block]) -> list[str]:
    """It is cut short, since a reprocessed dataset has a line for each of its videos."""
    parts = markdown.from_blocks(Line(in_form_words(each.text)) if isinstance(each, Line) else each for each in blocks)
    more = [f"And {count(len(parts) - MAX_ROWS, 'line')} more."] if len(parts) > MAX_ROWS else []
    return [f"### {title}", *parts[:MAX_ROWS], *more] if parts else []


def _rows(failures: Sequence[Failure]) -> list[tuple[str, str]]:
    return sorted((failure.source, in_form_words(failure.text)) for failure in failures)


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else summary.clock(seconds)


def _shown(value: object) -> str:
    if isinstance(value, tuple) and all(isinstance(each, Chapter) for each in value):
        return str(1 + len(value))
    return "not given" if value is None else str(value)


def preview_section(location: str, video_ids: Collection[str]) -> list[str]:
    """Images of a few episodes with their paths. `wildnav remove` cannot reach these copies, so all are blurred."""
    if not video_ids:
        return []
    try:
        snapshot = Snapshot.open(location)
        shards = [shard for shard in snapshot.shards() if shard.video_id in video_ids]
        blurred = [shard for shard in shards if _is_blurred(snapshot, shard.video_id)]
        if not blurred:
            return [PREVIEWS_TITLE, "No images are shown, since their heads are not blurred."] if shards else []
        cells = thread_map(lambda chosen: _preview(snapshot, *chosen), _spread(blurred))
    except (UsageError, SourceError, OSError) as error:  # the build itself has succeeded
        return [PREVIEWS_TITLE, markdown.paragraph(f"No images are shown: {error}")]
    rows = [cells[start : start + PREVIEW_COLUMNS] for start in range(0, len(cells), PREVIEW_COLUMNS)]
    lines = [[""] * len(rows[0]), ["---"] * len(rows[0]), *rows]
    return [
        PREVIEWS_TITLE,
        "\n".join(f"| {' | '.join(line)} |" for line in lines),
        "Green is the path of the next five seconds.",
    ]


def _is_blurred(snapshot: Snapshot, video_id: str) -> bool:
    description = snapshot.description
    return bool(
        description and description.blurring is not None and description.has_blurring(snapshot.videos[video_id])
    )


def _spread(shards: list[Shard]) -> list[tuple[Shard, int]]:
    """Episodes at even steps through the shards, each as its shard and row."""
    starts = np.cumsum([0, *(shard.episodes.rows for shard in shards)])
    number = min(MAX_PREVIEWS, starts[-1])
    chosen = (2 * np.arange(number) + 1) * starts[-1] // (2 * number)
    owners = np.searchsorted(starts, chosen, side="right") - 1
    return [(shards[owner], int(episode - starts[owner])) for episode, owner in zip(chosen, owners, strict=True)]


def _preview(snapshot: Snapshot, shard: Shard, row: int) -> str:
    with shard.episodes.open(in_part=True) as episodes:
        (episode,) = rows_at(episodes, [row], ["t", "future", "meta_action"])
    with shard.frames.open(in_part=True) as frames:
        (frame,) = rows_at(frames, [frames.read(["t"], use_threads=False)["t"].to_pylist().index(episode["t"])])
    caption = f"{snapshot.videos[shard.video_id].source} at {episode['t']} s: {episode['meta_action']}"
    return f"{markdown.image(_thumbnail(frame, episode))} {markdown.text(caption)}"


def _thumbnail(frame: Row, episode: Row) -> bytes:
    image, jpeg = Image.open(io.BytesIO(frame["image"]["bytes"]), formats=["JPEG"]).convert("RGB"), io.BytesIO()
    image.thumbnail((PREVIEW_PX, PREVIEW_PX))
    for band in project_path(camera_of(frame), image.size, episode["future"], TRUE_WIDTH_M)["bands"]:
        ImageDraw.Draw(image, "RGBA").polygon([tuple(point) for point in band], PATH_COLOUR)
    image.save(jpeg, "JPEG", quality=PREVIEW_QUALITY)
    return jpeg.getvalue()
