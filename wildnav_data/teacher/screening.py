"""Screening by the teacher: it labels each second's image, and the labels become intervals to drop."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from wildnav_data.screen.spans import Span
from wildnav_data.teacher.conversation import Conclusion, Conversation, JpegImage, Question, Replies, prompt
from wildnav_data.teacher.settings import TeacherSettings, VlmScreenSettings

WINDOW_IMAGES = 10
"""As many as a rationale's request holds, so one image limit on the server suits both."""
MAX_TOKENS = 256
CLEAR, CUT, UNSCREENED = "clear", "cut", "unscreened"
VERDICTS = [CUT, "elevator", "doorway", "stairs", "close_up", UNSCREENED]
"""In order of precedence."""
LABELS = [CLEAR, *VERDICTS[:-1]]


@dataclass(frozen=True, slots=True)
class Window:
    seconds: list[int]
    conversation: Conversation


def windows(
    images: Iterable[tuple[int, bytes]], teacher: TeacherSettings, settings: VlmScreenSettings, replies: Replies
) -> Iterator[Window]:
    """Groups images into requests. They overlap by one image, so that no cut falls between two."""
    version = settings.prompt_version

    def window(shown: dict[int, JpegImage]) -> Window:
        count = len(shown)
        labels = {"type": "array", "items": {"type": "string", "enum": LABELS}, "minItems": count, "maxItems": count}
        schema = {"type": "object", "properties": {"labels": labels}, "required": ["labels"]}
        parts: list[str | JpegImage] = [prompt("screen", version).substitute()]
        for number, image in enumerate(shown.values(), 1):
            parts += [f"Picture {number} of {count}:", image]
        question = Question(teacher.model, tuple(parts), schema | {"additionalProperties": False}, MAX_TOKENS)
        retry = prompt("retry", version)
        return Window(list(shown), Conversation(question, lambda a: _check(a, count), retry, teacher.attempts, replies))

    shown: dict[int, JpegImage] = {}
    for t, jpeg in images:
        if len(shown) == WINDOW_IMAGES:
            yield window(shown)
            shown = dict([shown.popitem()])
        shown[t] = JpegImage(jpeg)
    if shown:
        yield window(shown)


def intervals(judged: Iterable[tuple[list[int], Conclusion]], duration_s: float, model: str) -> list[Span]:
    """The intervals to drop, sorted and disjoint. An image stands for the half second on each side of it."""
    halves: dict[int, str] = {}

    def mark(first: int, end: int, verdict: str) -> None:
        for half in range(max(first, 0), end):
            halves[half] = min(halves.get(half, verdict), verdict, key=VERDICTS.index)

    for seconds, conclusion in judged:
        # What could not be screened is dropped, since it may hold anything.
        labels = conclusion.answer["labels"] if conclusion.answer else [UNSCREENED] * len(seconds)
        for t, label in zip(seconds, labels, strict=True):
            if label not in (CLEAR, CUT):
                mark(2 * t - 1, 2 * t + 1, label)
        for (before, t), label in zip(pairwise(seconds), labels[1:], strict=True):
            if label == CUT:
                mark(2 * before, 2 * t, CUT)

    spans = []
    numbered = enumerate(sorted(half for half in halves if half / 2 < duration_s))
    for (_, verdict), group in groupby(numbered, lambda pair: (pair[1] - pair[0], halves[pair[1]])):
        run = [half for _, half in group]
        spans.append(Span(run[0] / 2, min((run[-1] + 1) / 2, duration_s), verdict, f"screened by {model}"))
    return spans


def _check(answer: dict[str, Any], count: int) -> list[str]:
    labels = answer.get("labels")
    if isinstance(labels, list) and len(labels) == count and all(label in LABELS for label in labels):
        return []
    return [f"schema: labels must list {count} of {', '.join(LABELS)}"]
