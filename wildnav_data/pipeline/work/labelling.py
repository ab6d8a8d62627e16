"""Label, explain and publish. Episodes always come from the frames table, so relabelling gives what a build gives."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import msgspec

from wildnav_data.dataset.commit import StagedWrite, staged_write
from wildnav_data.episodes.cutting import cut_episodes
from wildnav_data.episodes.episode import Episode, PosedFrame
from wildnav_data.episodes.scenarios import recorded_scenarios
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.pipeline.jobs import Job, build_id, footage_id
from wildnav_data.rows import episode_row, moment_of, rationale_columns
from wildnav_data.teacher.checks import check_rationale
from wildnav_data.teacher.rules import RATIONALE_SOURCE, write_rationale
from wildnav_format.errors import SourceError
from wildnav_format.parquet import rows_of
from wildnav_format.schema import FIRST_ATTEMPT, RETRY, TABLES, MeasuredVideo, Row, TeacherOutcome, VideoRecord
from wildnav_format.snapshot import PublishedFile
from wildnav_format.vocabulary import LABEL_RULES_VERSION


def publish(
    job: Job,
    measured: MeasuredVideo,
    frames: Iterable[Row],
    spans: Iterable[Row],
    before_publishing: Callable[[], object] = lambda: None,
) -> VideoRecord:
    with staged_write(job.dataset, job.video.video_id) as draft:
        draft.write("frames", frames)
        draft.write("spans", spans)
        record = _label(job, draft, measured, job.settings.model_dump(mode="json"))
        before_publishing()
        draft.publish(record)
        return record


def relabel(job: Job) -> VideoRecord:
    """From the dataset's own files; the video and the cache may be gone."""
    with staged_write(job.dataset, job.video.video_id) as draft:
        published = job.dataset.record(job.video.video_id)
        if published is None:
            raise SourceError("its videos row was deleted during the run; build it again from its file")
        for file in published.files:
            if (table := file.table) == "episodes":
                continue
            # Damage that was copied into a new file would get good checksums.
            with PublishedFile.of(job.dataset.store, file).open(in_part=True) as old:
                if published.city == job.video.city or table not in TABLES:
                    draft.keep(file)
                else:
                    draft.write(table, (row | {"city": job.video.city} for row in rows_of(old)))
        settings = job.settings.model_dump(mode="json")
        if published.footage_id != footage_id(job.video, job.settings):
            settings = json.loads(published.settings) | {name: settings[name] for name in ("episodes", "teacher")}
        measured = msgspec.structs.replace(published, **msgspec.structs.asdict(job.video))
        record = _label(job, draft, measured, settings)
        draft.publish(record)
        return record


def episodes_of(job: Job, moments: Iterable[PosedFrame]) -> Iterator[Episode]:
    video, perceive = job.video, job.settings.perceive
    if job.footage is None and (published := job.dataset.record(video.video_id)):
        # Its frames keep their own vocabulary, which is not the dataset's while the video is on old values.
        perceive = PerceiveSettings.model_validate(json.loads(published.settings)["perceive"])
    values = video.video_id, video.city, video.platform, video.given_split
    return cut_episodes(moments, *values, job.settings.episodes, perceive.vocabulary)


def explained_by_rules(episode: Episode) -> Row:
    rationale = write_rationale(episode)
    return rationale_columns(rationale, RATIONALE_SOURCE, check_rationale(rationale, episode))


def _explained(job: Job, draft: StagedWrite) -> Iterator[tuple[Episode, Row]]:
    if job.settings.teacher.explain:
        from wildnav_data.pipeline.teaching import lessons

        return lessons.explained(job, draft.read("frames"))
    episodes = episodes_of(job, map(moment_of, draft.read("frames", without="image")))
    return ((episode, explained_by_rules(episode)) for episode in episodes)


def _label(job: Job, draft: StagedWrite, measured: MeasuredVideo, settings: Row) -> VideoRecord:
    video, teacher = job.video, job.settings.teacher
    rejected = 0
    outcomes: Counter[str] = Counter()
    details = (span["detail"] for span in draft.read("spans", without="thumbnail"))
    recorded = {t: names for detail in details for t, names in recorded_scenarios(detail).items()}

    def episodes() -> Iterator[Row]:
        nonlocal rejected
        for episode, explanation in _explained(job, draft):
            failure, attempts = explanation["rationale_failure"], explanation["rationale_attempts"]
            rejected += bool(failure)
            if attempts:
                outcomes[failure.partition(":")[0] if failure else FIRST_ATTEMPT if attempts == 1 else RETRY] += 1
            yield episode_row(video, episode, explanation) | {"scenarios": recorded.get(episode.t, episode.scenarios)}

    draft.write("episodes", episodes())
    explainer = teacher.model if teacher.explain else RATIONALE_SOURCE
    measured = msgspec.structs.replace(measured, backends=measured.backends | {"explain": explainer})
    return VideoRecord(
        **{name: getattr(measured, name) for name in MeasuredVideo.__struct_fields__},
        rejected_rationales=rejected,
        teacher_outcomes=[TeacherOutcome(*pair) for pair in sorted(outcomes.items())],
        settings=json.dumps(settings, sort_keys=True),
        label_rules_version=LABEL_RULES_VERSION,
        build_id=build_id(video, measured.footage_id, job.settings),
        files=draft.files,
    )
