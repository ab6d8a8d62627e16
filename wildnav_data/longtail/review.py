"""The paper's privileged reflection: the teacher reviews each hard episode, future in view. Replies are cached."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby

import numpy as np
import pyarrow.parquet as pq

from wildnav_data.episodes.cutting import EPISODE_STEPS
from wildnav_data.longtail.causes import BAD_LABEL, Attribution
from wildnav_data.longtail.corpus import Corpus
from wildnav_data.pipeline.cache import Cache
from wildnav_data.stages.explain import CachedReplies
from wildnav_data.stages.rows import posed_frame_of
from wildnav_data.teacher.client import Client
from wildnav_data.teacher.conversation import Conversation, JpegImage
from wildnav_data.teacher.reflection import CAUSES, Answer, ReflectionRequest
from wildnav_data.teacher.settings import TeacherSettings
from wildnav_format.errors import UsageError
from wildnav_format.schema import Row
from wildnav_format.snapshot import Snapshot
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS


@dataclass(frozen=True, slots=True)
class Review:
    snapshot: Snapshot
    corpus: Corpus
    rows: np.ndarray
    rationales: dict[str, str]
    settings: TeacherSettings
    cache: Cache

    def ask(self, client: Client, on_progress: Callable[[float], object]) -> None:
        """Ask about every episode without a cached answer. The server is contacted only if there is one."""
        self._refuse_unblurred()
        check_server = cache(client.check_server)

        def unanswered() -> Iterator[Conversation]:
            for done, conversation in enumerate(self._conversations()):
                on_progress(done / len(self.rows))
                if not conversation.conclusion():
                    check_server()
                    yield conversation

        client.complete(unanswered())

    def attribution(self, geometric: Attribution) -> Attribution:
        """The teacher's causes. The geometric ones stay without a valid answer, or if they found the label wrong."""
        causes, explanations = geometric.causes.copy(), list(geometric.explanations)
        for index, conversation in enumerate(self._conversations()):
            end = conversation.conclusion()
            if end and end.answer:
                answer = Answer.model_validate(end.answer)
                found = np.isin(CAUSES, answer.counted_causes)
                if found[BAD_LABEL] or not causes[index, BAD_LABEL]:
                    causes[index], explanations[index] = found, answer.explanation
        return Attribution(causes, explanations)

    def _refuse_unblurred(self) -> None:
        """Refuse videos with faces. A dataset that was switched to blurring keeps them until they are built again."""
        if self.corpus.settings.perceive.keep_faces:
            return
        videos = self.corpus.video_id
        for code in np.unique(videos.codes[self.rows]):
            if json.loads(self.snapshot.videos[videos.names[code]].settings)["perceive"]["keep_faces"]:
                raise UsageError(
                    f"The video {videos.names[code]} still has its faces. Build it again before the teacher sees it."
                )

    def _conversations(self) -> Iterator[Conversation]:
        """In order of time, which says nothing of rank. Only a few images are in memory at once."""
        for video_id, rows in groupby(self.rows.tolist(), self.corpus.video_id.__getitem__):
            (file,) = self.snapshot.files(video_id, "frames")
            with file.open(in_part=True) as frames:
                frame_at = _frame_reader(frames, video_id)
                for row in rows:
                    case = self._case(row, frame_at)
                    yield case.conversation(self.settings, CachedReplies(self.cache, video_id))

    def _case(self, row: int, frame_at: Callable[[int], tuple[JpegImage, Row]]) -> ReflectionRequest:
        corpus, t = self.corpus, int(self.corpus.t[row])
        return ReflectionRequest(
            platform=corpus.platform[row],
            images=[frame_at(second)[0] for second in range(t - HISTORY_STEPS + 1, t + FUTURE_STEPS + 1)],
            history=corpus.history[row],
            goal=corpus.goal[row, 0],
            objects=posed_frame_of(frame_at(t)[1]).objects,
            future=corpus.future[row],
            meta_action=corpus.meta_action[row],
            waypoints=corpus.waypoints[row],
            stated_action=corpus.stated_action[row].as_py(),
            rationale=self.rationales.get(corpus.ids[row].as_py()),
        )


def _frame_reader(frames: pq.ParquetFile, video_id: str) -> Callable[[int], tuple[JpegImage, Row]]:
    sizes = [frames.metadata.row_group(group).num_rows for group in range(frames.num_row_groups)]
    seconds = frames.read(["t"], use_threads=False)["t"].to_pylist()
    group_of = dict(zip(seconds, np.repeat(range(len(sizes)), sizes).tolist(), strict=True))

    @lru_cache(maxsize=EPISODE_STEPS)
    def read(group: int) -> dict[int, tuple[JpegImage, Row]]:
        rows = frames.read_row_group(group, use_threads=False).to_pylist()
        return {row["t"]: (JpegImage(row["image"]["bytes"]), row) for row in rows}

    def frame_at(t: int) -> tuple[JpegImage, Row]:
        if t not in group_of:
            raise UsageError(f"The video {video_id} has no frame at t={t}. Run `wildnav verify`.")
        return read(group_of[t])[t]

    return frame_at
