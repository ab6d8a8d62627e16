"""Find the objects that prose names."""

import re
from collections.abc import Iterator
from functools import lru_cache

from wildnav_data.perceive.vocabulary import PEOPLE_LABELS, Vocabulary
from wildnav_format.objects import PERSON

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
RIDDEN = {"cyclist": "bicycle", "bicyclist": "bicycle", "motorcyclist": "motorcycle"}
# A pedestrian crossing is no pedestrian, and "a pedestrian crossing the road" is one.
_AS_VERB = r" (?:the|my|in|from)\b"
_PLACE = rf"(?:crossing(?!{_AS_VERB})|lane|path|stop|station|park|zone|area|street|rack|track)s?\b"


def plain(text: str) -> str:
    return re.sub(r"[\s_-]+", " ", text.casefold())


def mentions(text: str, vocabulary: Vocabulary) -> Iterator[tuple[str, set[str]]]:
    """Each word for an object, once, with the categories that it may stand for."""
    meanings, pattern = _words(vocabulary)
    for word in dict.fromkeys(match[1] or f"{match[2]}y" for match in pattern.finditer(plain(text))):
        yield word, meanings.get(word, set())


@lru_cache(maxsize=8)
def _words(vocabulary: Vocabulary) -> tuple[dict[str, set[str]], re.Pattern[str]]:
    """The categories that each word may stand for, and a pattern that finds the words, plurals included."""
    meanings = dict(_LOOSE_WORDS)
    for category in vocabulary:
        for label in (category.name, *category.prompts, *category.synonyms):
            word = plain(label)
            meanings[word] = meanings.get(word, set()) | {category.name}
    words = sorted({*meanings, *RIDDEN}, key=len, reverse=True)
    regular = "|".join(map(re.escape, words))
    in_y = "|".join(re.escape(word[:-1]) for word in words if word.endswith("y"))
    return meanings, re.compile(rf"\b(?:({regular})(?:e?s)?|({in_y})ies)\b(?! {_PLACE}|(?<=crossing){_AS_VERB})")
