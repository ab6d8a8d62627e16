"""Cut episodes from a video's frames, and give each its rationale, by rule or from the teacher."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from wildnav_data.episodes.cutting import cut_episodes
from wildnav_data.episodes.episode import Episode, PosedFrame
from wildnav_data.io.entry import Entry
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.job import Job
from wildnav_data.pipeline.runner import DriverStage, VideoRun
from wildnav_data.pipeline.stage import Detector, Footage
from wildnav_data.stages.anonymize import Anonymize
from wildnav_data.stages.ground import embedding_rows, frame_rows, kept_seconds, track_rows, tracked_objects
from wildnav_data.stages.rows import posed_frame_of, rationale_columns, with_tracks_and_tags
from wildnav_data.stages.scene import DescribeScene
from wildnav_data.stages.screen import Screen, Screened
from wildnav_data.teacher import explanation, rules
from wildnav_data.teacher.checks import check_rationale
from wildnav_data.teacher.conversation import Conclusion, Conversation, JpegImage, Question, Reply
from wildnav_data.teacher.explanation import RationaleRequest
from wildnav_format.errors import SourceError
from wildnav_format.folder import size_and_sha256
from wildnav_format.parquet import RowWriter, read_rows, rows_of
from wildnav_format.schema import EPISODES, FRAMES, Row, Video
from wildnav_format.snapshot import published_files
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS

_COLUMNS = [name for name in EPISODES.names if name.startswith("rationale")]


class Explain(DriverStage):
    """Asks the teacher, and caches its replies. Publishing then needs no server."""

    name = "explain"
    inputs = (Screen, Anonymize, Detector, DescribeScene)
    asks_teacher = True

    def applies(self, video: Video) -> bool:
        return self.settings.teacher.explain

    def coordinate(self, run: VideoRun) -> None:
        job = run.job
        if job.footage is None:
            ask_teacher(run, open_conversations(job, published_frames(job)))
        else:
            # From a passing copy of the frames table, as the dataset is not touched until every answer is in.
            store, name = job.cache.store, job.cache.entry(job.video.video_id, "frames-to-explain").name
            with job.cache.lease(name):
                try:
                    tracks, scenes = run.call(partial(_write_frames, run.footage, name))
                    with store.open(name) as file:
                        frames = with_tracks_and_tags(read_rows(file), tracks, scenes)
                        ask_teacher(run, open_conversations(job, frames))
                finally:
                    store.delete(name)
        explained_mark(job).save(True)


def _write_frames(footage: Footage, name_in_cache: str) -> tuple[list[Row], list[Row]]:
    """Returns the rows of the tracks, and of the scenes without their embeddings."""
    screened = footage.load(Screen, Screened)
    tracked = tracked_objects(footage, screened)
    with footage.cache.store.create(name_in_cache) as file, closing(RowWriter(file, FRAMES)) as writer:
        for row in frame_rows(footage, screened, tracked):
            writer.add(row)
    scenes = [row | {"embedding": None} for row in embedding_rows(footage, kept_seconds(screened))]
    return list(track_rows(footage, screened, tracked)), scenes


@dataclass(frozen=True, slots=True)
class CachedReplies:
    """They lie with their video, so `wildnav remove` takes them too."""

    cache: Cache
    video_id: str

    def get(self, question: Question) -> Reply | None:
        return self._entry(question).find(Reply)

    def put(self, question: Question, reply: Reply) -> None:
        self._entry(question).save(reply)

    def _entry(self, question: Question) -> Entry:
        return self.cache.entry(self.video_id, f"replies/{question.id}")


def ask_teacher(run: VideoRun, conversations: Iterable[Conversation]) -> None:
    """No server is needed for replies that are stored."""
    if teacher := run.shared.teacher:
        teacher.complete(conversations, run.step_aside)
    elif not all(conversation.conclusion() for conversation in conversations):
        raise SourceError("some of the teacher's replies are no longer in the cache; run again with --teacher URL")


def conclusion_of(conversation: Conversation) -> Conclusion:
    if conclusion := conversation.conclusion():
        return conclusion
    raise SourceError("a reply of the teacher was deleted from the cache during the run; run again")


def explained_mark(job: Job) -> Entry:
    """Says that every question was answered once, which otherwise only reconstructing the video could tell."""
    return job.cache.entry(job.video.video_id, f"explained-{job.build_id(job.footage_id)}")


def open_conversations(job: Job, frames: Iterable[Row]) -> Iterator[Conversation]:
    """Those that neither the dataset nor the cache has the end of."""
    published = _published(job)
    for _, request in _requests(job, frames):
        if request:
            conversation = _conversation(job, request)
            if conversation.question.id not in published and not conversation.conclusion():
                yield conversation


def explained_episodes(job: Job, frames: Iterable[Row]) -> Iterator[tuple[Episode, Row]]:
    """Each with its rationale's columns. The frames need their images only where the teacher explains."""
    if not job.settings.teacher.explain:
        yield from ((episode, explained_by_rules(episode)) for episode in _episodes(job, map(posed_frame_of, frames)))
        return
    published = _published(job)
    for episode, request in _requests(job, frames):
        if request is None:
            yield episode, explained_by_rules(episode)
        elif (key := (conversation := _conversation(job, request)).question.id) in published:
            yield episode, published[key]
        else:
            end = conclusion_of(conversation)
            rationale = request.rationale(end.answer) if end.answer else None
            yield episode, rationale_columns(rationale, explanation.RATIONALE_SOURCE, end.failures, key, end.attempts)


def explained_by_rules(episode: Episode) -> Row:
    rationale = rules.write_rationale(episode)
    return rationale_columns(rationale, rules.RATIONALE_SOURCE, check_rationale(rationale, episode))


def published_frames(job: Job) -> Iterator[Row]:
    """With their tracks and tags."""
    record = job.dataset.record(job.video.video_id)

    def rows(table: str, without: str | None = None) -> Iterator[Row]:
        for file in published_files(job.dataset, record, table) if record else ():
            with file.open(in_part=True) as parquet:
                yield from rows_of(parquet, without)

    return with_tracks_and_tags(rows("frames"), rows("object_tracks"), rows("scene_embeddings", "embedding"))


def _episodes(job: Job, frames: Iterable[PosedFrame]) -> Iterator[Episode]:
    video, perceive = job.video, job.settings.perceive
    if job.footage is None and (published := job.dataset.record(video.video_id)):
        # Its frames keep their own vocabulary, which is not the dataset's while the video is on old values.
        perceive = PerceiveSettings.model_validate(json.loads(published.settings)["perceive"])
    values = video.video_id, video.city, video.platform, video.given_split
    return cut_episodes(frames, *values, job.settings.episodes, perceive.vocabulary)


def _conversation(job: Job, request: RationaleRequest) -> Conversation:
    return request.conversation(job.settings.teacher, CachedReplies(job.cache, job.video.video_id))


def _requests(job: Job, rows: Iterable[Row]) -> Iterator[tuple[Episode, RationaleRequest | None]]:
    """Episodes off the teacher's stride have none."""
    recent: dict[int, tuple[JpegImage, PosedFrame]] = {}

    def frames() -> Iterator[PosedFrame]:
        for row in rows:
            frame = posed_frame_of(row)
            recent[frame.t] = JpegImage(row["image"]["bytes"]), frame
            yield frame

    for episode in _episodes(job, frames()):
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
