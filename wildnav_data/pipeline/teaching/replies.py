"""The teacher's replies in the stage cache. They lie with their video, so `wildnav remove` takes them too."""

from dataclasses import dataclass

from wildnav_data.pipeline.cache import Cache, Entry
from wildnav_data.teacher.conversation import Question, Reply


@dataclass(frozen=True, slots=True)
class CachedReplies:
    cache: Cache
    video_id: str

    def get(self, question: Question) -> Reply | None:
        return self._entry(question).find(Reply)

    def put(self, question: Question, reply: Reply) -> None:
        self._entry(question).save(reply)

    def _entry(self, question: Question) -> Entry:
        return self.cache.entry(self.video_id, f"replies/{question.id}")
