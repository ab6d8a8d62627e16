"""Which episodes the teacher explains, and what is already known of its answers. Nothing here needs the server."""

import json
from collections.abc import Iterable, Iterator

from wildnav_data.episodes.episode import Episode, PosedFrame
from wildnav_data.pipeline.jobs import Job
from wildnav_data.pipeline.teaching.replies import CachedReplies
from wildnav_data.pipeline.work.labelling import episodes_of, explained_by_rules
from wildnav_data.rows import moment_of, rationale_columns
from wildnav_data.teacher.conversation import Conversation, JpegImage
from wildnav_data.teacher.explanation import RATIONALE_SOURCE, RationaleRequest
from wildnav_format.errors import SourceError
from wildnav_format.folder import size_and_sha256
from wildnav_format.parquet import read_rows, rows_of
from wildnav_format.schema import EPISODES, Row
from wildnav_format.snapshot import published_files
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS

_COLUMNS = [name for name in EPISODES.names if name.startswith("rationale")]


def unsettled(job: Job, frames: Iterable[Row]) -> Iterator[Conversation]:
    """The conversations that neither the dataset nor the cache has the end of."""
    published = _published(job)
    for _, lesson in _lessons(job, frames):
        if lesson:
            conversation = _conversation(job, lesson)
            if conversation.question.id not in published and not conversation.conclusion():
                yield conversation


def explained(job: Job, frames: Iterable[Row]) -> Iterator[tuple[Episode, Row]]:
    """Each episode with its rationale's columns. Those off the stride are explained by rule."""
    published = _published(job)
    for episode, lesson in _lessons(job, frames):
        if lesson is None:
            yield episode, explained_by_rules(episode)
            continue
        conversation = _conversation(job, lesson)
        question_id = conversation.question.id
        if question_id in published:
            yield episode, published[question_id]
        elif end := conversation.conclusion():
            rationale = lesson.rationale(end.answer) if end.answer else None
            yield episode, rationale_columns(rationale, RATIONALE_SOURCE, end.failures, question_id, end.attempts)
        else:
            raise SourceError("a reply of the teacher was deleted from the cache during the run; run again")


def published_frames(job: Job) -> Iterator[Row]:
    record = job.dataset.record(job.video.video_id)
    for file in published_files(job.dataset, record, "frames") if record else ():
        with file.open(in_part=True) as frames:
            yield from rows_of(frames)


def _conversation(job: Job, lesson: RationaleRequest) -> Conversation:
    return lesson.conversation(job.settings.teacher, CachedReplies(job.cache, job.video.video_id))


def _lessons(job: Job, frames: Iterable[Row]) -> Iterator[tuple[Episode, RationaleRequest | None]]:
    recent: dict[int, tuple[JpegImage, PosedFrame]] = {}

    def moments() -> Iterator[PosedFrame]:
        for frame in frames:
            moment = moment_of(frame)
            recent[moment.t] = JpegImage(frame["image"]["bytes"]), moment
            yield moment

    for episode in episodes_of(job, moments()):
        seconds = range(episode.t - HISTORY_STEPS + 1, episode.t + FUTURE_STEPS + 1)
        for t in [t for t in recent if t < seconds.start]:
            del recent[t]
        if episode.t % job.settings.teacher.stride_s:
            yield episode, None
        else:
            future_objects = [recent[t][1].objects for t in seconds[HISTORY_STEPS:]]
            yield episode, RationaleRequest(episode, [recent[t][0] for t in seconds], future_objects)


def _published(job: Job) -> dict[str, Row]:
    """What the dataset holds, by question. So paid work outlives the cache."""
    record, store, now = job.dataset.record(job.video.video_id), job.dataset.store, job.settings.teacher
    if record is None or not record.teacher_outcomes:
        return {}
    then = json.loads(record.settings)["teacher"]
    has_new_chance = now.attempts > then["attempts"] or now.max_tokens > then["max_tokens"]
    found = {}
    for file in record.files:
        is_episodes = file.path.startswith("episodes/")
        if is_episodes and store.exists(file.path) and size_and_sha256(store, file.path) == (file.bytes, file.sha256):
            with store.open(file.path) as opened:
                for row in read_rows(opened):
                    if row["rationale_question_id"] and (row["rationale"] or not has_new_chance):
                        found[row["rationale_question_id"]] = {name: row[name] for name in _COLUMNS}
    return found
