"""Write a video's rows to the dataset. Episodes come from the frames table, so relabelling gives what a build does."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from wildnav_data.dataset.commit import StagedWrite, staged_write
from wildnav_data.episodes.scenarios import recorded_scenarios
from wildnav_data.pipeline.job import Job
from wildnav_data.pipeline.runner import DriverStage, VideoRun
from wildnav_data.pipeline.stage import Detector, Footage
from wildnav_data.pipeline.temporary import delete_starting_with
from wildnav_data.reconstruct.trajectory import Segment
from wildnav_data.screen.spans import Span, is_copy_of_removed
from wildnav_data.stages.annotate import Annotator
from wildnav_data.stages.anonymize import Anonymize, image_prefixes
from wildnav_data.stages.deduplicate import Deduplicate, Enter
from wildnav_data.stages.detect import Detect
from wildnav_data.stages.explain import Explain, explained_episodes
from wildnav_data.stages.ground import (
    embedding_rows,
    frame_rows,
    kept_seconds,
    span_rows,
    track_rows,
    tracked_objects,
    whole_seconds,
)
from wildnav_data.stages.recordings import TrueBoxes, recording_of
from wildnav_data.stages.rows import episode_row, with_tracks_and_tags
from wildnav_data.stages.scene import DescribeScene
from wildnav_data.stages.screen import Screen, Screened
from wildnav_data.teacher.rules import RATIONALE_SOURCE
from wildnav_format.errors import SourceError
from wildnav_format.parquet import rows_of
from wildnav_format.schema import (
    FIRST_ATTEMPT,
    FORMAT_VERSION,
    RETRY,
    TABLES,
    MeasuredVideo,
    Row,
    Seconds,
    TeacherOutcome,
    VideoRecord,
    custom_table,
)
from wildnav_format.snapshot import PublishedFile
from wildnav_format.vocabulary import LABEL_RULES_VERSION

RELABEL_FACTOR = 10


class Publish(DriverStage):
    name = "publish"
    inputs = (Screen, Anonymize, Detector, DescribeScene, Annotator, Explain)

    def coordinate(self, run: VideoRun) -> VideoRecord:
        job, footage = run.job, run.footage
        if job.footage is None:
            return run.call(partial(relabel, job), RELABEL_FACTOR)
        record = run.call(partial(_publish_footage, job, footage, run.results.get(Deduplicate.name)))
        # Rendered images cost too little to be worth keeping twice.
        is_rendered = recording_of(footage) and not footage.media.paths
        if is_rendered or any(map(is_copy_of_removed, footage.duplicates)):
            delete_starting_with(job.cache.store, image_prefixes([record.video_id]))
        return record


def _publish_footage(job: Job, footage: Footage, enter: Enter | None) -> VideoRecord:
    screened = footage.load(Screen, Screened)
    seconds, tracked = kept_seconds(screened), tracked_objects(footage, screened)
    return publish(
        job,
        _measured_video(job, footage, screened),
        frame_rows(footage, screened, tracked),
        span_rows(footage, screened.spans),
        {stage.name: stage.table(footage, seconds) for stage in footage.stages(Annotator)},
        partial(enter, footage, screened.spans) if enter else lambda: None,
        embedding_rows(footage, seconds),
        track_rows(footage, screened, tracked),
    )


def publish(
    job: Job,
    measured: MeasuredVideo,
    frames: Iterable[Row],
    spans: Iterable[Row],
    custom_tables: Mapping[str, pa.Table] = {},
    before_commit: Callable[[], object] = lambda: None,
    embeddings: Iterable[Row] = (),
    tracks: Iterable[Row] = (),
) -> VideoRecord:
    with staged_write(job.dataset, job.video.video_id) as staged:
        staged.write("frames", frames)
        staged.write("spans", spans)
        staged.write("scene_embeddings", embeddings)
        staged.write("object_tracks", tracks)
        for name, table in custom_tables.items():
            staged.write(custom_table(name), table)
        record = _label(job, staged, measured, job.settings.model_dump(mode="json"))
        before_commit()
        staged.publish(record)
        return record


def relabel(job: Job) -> VideoRecord:
    """From the dataset's own files; the video and the cache may be gone."""
    with staged_write(job.dataset, job.video.video_id) as staged:
        published = job.dataset.record(job.video.video_id)
        if published is None:
            raise SourceError("its videos row was deleted during the run; build it again from its file")
        for file in published.files:
            if (table := file.table) == "episodes":
                continue
            # Damage that was copied into a new file would get good checksums.
            with PublishedFile.of(job.dataset.store, file).open(in_part=True) as old:
                if published.city == job.video.city or table not in TABLES:
                    staged.keep(file)
                else:
                    staged.write(table, (row | {"city": job.video.city} for row in rows_of(old)))
        settings = job.settings.model_dump(mode="json")
        if not (job.has_current_footage and job.published and job.published.footage_id == published.footage_id):
            settings = json.loads(published.settings) | {name: settings[name] for name in ("episodes", "teacher")}
        measured = msgspec.structs.replace(published, **msgspec.structs.asdict(job.video))
        record = _label(job, staged, measured, settings)
        staged.publish(record)
        return record


def _label(job: Job, staged: StagedWrite, measured: MeasuredVideo, settings: Row) -> VideoRecord:
    video, teacher = job.video, job.settings.teacher
    rejected = 0
    outcomes: Counter[str] = Counter()
    details = (span["detail"] for span in staged.read("spans", without="thumbnail"))
    recorded = {t: names for detail in details for t, names in recorded_scenarios(detail).items()}

    # The confidence of format 1's frames was not calibrated, so no error follows from it.
    unknown = {"expected_error_m": None} if measured.stage_versions is None else {}

    def episodes() -> Iterator[Row]:
        nonlocal rejected
        frames = with_tracks_and_tags(
            staged.read("frames", without=None if teacher.explain else "image"),
            staged.read("object_tracks"),
            staged.read("scene_embeddings", without="embedding"),
        )
        for episode, explanation in explained_episodes(job, frames):
            failure, attempts = explanation["rationale_failure"], explanation["rationale_attempts"]
            rejected += bool(failure)
            if attempts:
                outcomes[failure.partition(":")[0] if failure else FIRST_ATTEMPT if attempts == 1 else RETRY] += 1
            scenarios = recorded.get(episode.t, episode.scenarios)
            yield episode_row(video, episode, explanation) | {"scenarios": scenarios} | unknown

    staged.write("episodes", episodes())
    explainer = teacher.model if teacher.explain else RATIONALE_SOURCE
    measured = msgspec.structs.replace(measured, backends=measured.backends | {"explain": explainer})
    return VideoRecord(
        **{name: getattr(measured, name) for name in MeasuredVideo.__struct_fields__},
        rejected_rationales=rejected,
        teacher_outcomes=[TeacherOutcome(*pair) for pair in sorted(outcomes.items())],
        settings=json.dumps(settings, sort_keys=True),
        label_rules_version=LABEL_RULES_VERSION,
        build_id=job.build_id(measured.footage_id),
        files=staged.files,
        format_version=FORMAT_VERSION,
    )


def _measured_video(job: Job, footage: Footage, screened: Screened) -> MeasuredVideo:
    kept, info, settings = screened.kept, footage.info, footage.settings
    poses: str = "pose_file" if footage.video.given_poses else settings.reconstruct.backend
    if recording := recording_of(footage):
        poses = recording.format
    names: dict[type, str] = {Detect: settings.perceive.model, TrueBoxes: poses}
    return MeasuredVideo(
        **msgspec.structs.asdict(footage.video),
        width_px=info.width,
        height_px=info.height,
        fps=info.fps,
        duration_s=info.duration_s,
        time_scale=info.time_scale,
        fov_deg=_median([np.full(len(whole_seconds(span)), segment.lens.fov_deg) for segment, span in kept]),
        camera_height_m=_median([np.full(len(whole_seconds(span)), segment.camera_height_m) for segment, span in kept]),
        median_speed_mps=_median([_speeds_mps(segment, span) for segment, span in kept]),
        seconds_by_verdict=_totals((span.verdict, span) for span in screened.spans),
        seconds_by_scale_source=_totals((segment.scale_source, span) for segment, span in kept),
        backends={
            "detect": " and ".join(names.get(type(stage), stage.name) for stage in footage.stages(Detector)) or None,
            "reconstruct": poses,
            "screen": f"geometry and {settings.teacher.model}" if settings.vlm_screen.enabled else "geometry",
            "explain": RATIONALE_SOURCE,
            "scene": next((stage.model for stage in footage.stages(DescribeScene)), None),
        },
        footage_id=job.footage_id,
        stage_versions=job.stage_versions,
        blurring_version=None if settings.perceive.keep_faces else Anonymize.version,
    )


def _speeds_mps(segment: Segment, span: Span) -> np.ndarray:
    return np.abs(np.diff(np.interp(whole_seconds(span), segment.t, segment.x + 1j * segment.y)))


def _median(parts: list[np.ndarray]) -> float | None:
    return float(np.median(np.concatenate(parts))) if any(map(len, parts)) else None


def _totals(named: Iterable[tuple[str, Span]]) -> list[Seconds]:
    totals: dict[str, float] = defaultdict(float)
    for name, span in named:
        totals[name] += float(span.end_s - span.start_s)
    return [Seconds(name, seconds) for name, seconds in sorted(totals.items())]
