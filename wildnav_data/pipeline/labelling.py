"""Label, explain and publish. Episodes always come from the frames table, so relabelling gives what a build gives."""

import json
from collections.abc import Iterable, Iterator

import msgspec

from wildnav_data.dataset.parquet import read_rows
from wildnav_data.dataset.publishing import Draft, drafting
from wildnav_data.dataset.rows import episode_row, moment_of
from wildnav_data.dataset.schema import MeasuredVideo, Row, VideoRecord
from wildnav_data.episodes.cutting import cut_episodes
from wildnav_data.episodes.vocabulary import LABEL_RULES_VERSION
from wildnav_data.errors import SourceError
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.pipeline.jobs import Job, build_id, footage_id
from wildnav_data.teacher.checks import check_rationale
from wildnav_data.teacher.rules import RATIONALE_SOURCE, write_rationale


def publish(job: Job, measured: MeasuredVideo, frames: Iterable[Row], spans: Iterable[Row]) -> VideoRecord:
    with drafting(job.dataset, job.video.video_id) as draft:
        draft.write("frames", frames)
        draft.write("spans", spans)
        return _label_and_publish(job, draft, measured, job.settings.model_dump(mode="json"))


def relabel(job: Job) -> VideoRecord:
    """From the dataset's own files; the video and the cache may be gone."""
    with drafting(job.dataset, job.video.video_id) as draft:
        published = job.dataset.record(job.video.video_id)
        if published is None:
            raise SourceError("its videos row was deleted during the run; build it again from its file")
        for file in published.files:
            table = file.path.partition("/")[0]
            if table != "episodes" and published.city == job.video.city:
                draft.keep(file)
            elif table != "episodes":
                with job.dataset.store.open(file.path) as old:
                    draft.write(table, (row | {"city": job.video.city} for row in read_rows(old)))
        settings = job.settings.model_dump(mode="json")
        if published.footage_id != footage_id(job.video, job.settings):
            settings = json.loads(published.settings) | {"episodes": settings["episodes"]}
        measured = msgspec.structs.replace(published, **msgspec.structs.asdict(job.video))
        return _label_and_publish(job, draft, measured, settings)


def _label_and_publish(job: Job, draft: Draft, measured: MeasuredVideo, settings: Row) -> VideoRecord:
    video = job.video
    rejected = 0
    # The video's own, which is not the dataset's while the video is on old values.
    vocabulary = PerceiveSettings.model_validate(settings["perceive"]).vocabulary

    def episodes() -> Iterator[Row]:
        nonlocal rejected
        moments = map(moment_of, draft.read("frames", without="image"))
        for episode in cut_episodes(
            moments, video.video_id, video.city, video.platform, video.given_split, job.settings.episodes, vocabulary
        ):
            rationale = write_rationale(episode)
            failures = check_rationale(rationale, episode)
            rejected += bool(failures)
            yield episode_row(video, episode, rationale, RATIONALE_SOURCE, failures)

    draft.write("episodes", episodes())
    record = VideoRecord(
        **{name: getattr(measured, name) for name in MeasuredVideo.__struct_fields__},
        rejected_rationales=rejected,
        settings=json.dumps(settings, sort_keys=True),
        label_rules_version=LABEL_RULES_VERSION,
        build_id=build_id(video, measured.footage_id, job.settings),
        files=draft.files,
    )
    draft.publish(record)
    return record
