"""The fourth check, which the paper lacks: a rationale must not cite what could only be seen later."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from wildnav_data.perceive.objects import GroundedObject
from wildnav_data.perceive.vocabulary import PEOPLE_LABELS, PERSON, Vocabulary
from wildnav_data.teacher.rationale import Rationale

Frames = Iterable[list[GroundedObject] | None]

_PEOPLE = ("men", "women", "children", "kid", "someone", "somebody", "crowd", "jogger", "passerby", "passersby")
_LOOSE_WORDS: dict[str, set[str]] = {
    **{word: {PERSON} for word in (*PEOPLE_LABELS, *_PEOPLE)},
    "vehicle": {"car", "truck", "bus", "train", "motorcycle"},
    "animal": {"animal", "dog"},
    "sign": {"traffic sign", "stop sign"},
    "red light": {"traffic light"},
    "green light": {"traffic light"},
}
"""Words of prose that no detector uses, or that stand for any one of several categories."""
_RIDDEN = {"cyclist": "bicycle", "bicyclist": "bicycle", "motorcyclist": "motorcycle"}
# A pedestrian crossing is no pedestrian, and "a pedestrian crossing the road" is one.
_AS_VERB = r" (?:the|my|in|from)\b"
_PLACE = rf"(?:crossing(?!{_AS_VERB})|lane|path|stop|station|park|zone|area|street|rack|track)s?\b"
_EVIDENCE = re.compile(
    r"\b(?:(?:future|later|next|upcoming|subsequent|evidence) (?:frame|picture|image)s?"
    r"|(?:privileged|verification) evidence|in hindsight)\b"
)


def hindsight_failures(rationale: Rationale, history: Frames, future: Frames, vocabulary: Vocabulary) -> Iterator[str]:
    """Goes by the detector's categories, so a second person who appears later is not told from the first."""
    known = _categories(history)
    later = _categories(future) - known
    sentences = [*(text for _, text in rationale.analysis), rationale.planning.text]
    text = " . ".join([*sentences, *(seen.category for seen in rationale.perception)])
    text = re.sub(r"[\s_-]+", " ", text.casefold())
    meanings, pattern = _words(vocabulary)
    for word in dict.fromkeys(match[1] or f"{match[2]}y" for match in pattern.finditer(text)):
        cited = meanings.get(word, set())
        if (cited & later and not cited & known) or _RIDDEN.get(word) in later:
            yield f"hindsight: it mentions '{word}', which is seen only after the present"
    if found := _EVIDENCE.search(text):
        yield f"hindsight: it refers to the evidence ('{found[0]}')"


def _categories(frames: Frames) -> set[str]:
    return {seen.category for objects in frames for seen in objects or ()}


@lru_cache(maxsize=8)
def _words(vocabulary: Vocabulary) -> tuple[dict[str, set[str]], re.Pattern[str]]:
    """The categories that each word may stand for, and a pattern that finds the words, plurals included."""
    meanings = dict(_LOOSE_WORDS)
    for category in vocabulary:
        for label in (category.name, *category.prompts, *category.synonyms):
            word = re.sub(r"[\s_-]+", " ", label.casefold())
            meanings[word] = meanings.get(word, set()) | {category.name}
    words = sorted({*meanings, *_RIDDEN}, key=len, reverse=True)
    plain = "|".join(map(re.escape, words))
    in_y = "|".join(re.escape(word[:-1]) for word in words if word.endswith("y"))
    return meanings, re.compile(rf"\b(?:({plain})(?:e?s)?|({in_y})ies)\b(?! {_PLACE}|(?<=crossing){_AS_VERB})")
