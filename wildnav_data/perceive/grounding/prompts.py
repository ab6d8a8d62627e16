"""A vocabulary as prompts, and the answers to them as scores for each category.

The model scores every box against every token. The library's own post-processing strings together whichever tokens
pass a threshold, into labels such as "traffic light traffic sign", so it is not used.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wildnav_data.perceive.objects import Detection
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.perceive.vocabulary import PERSON, Vocabulary
from wildnav_format.errors import UsageError

START, END, FULL_STOP, QUESTION_MARK = 101, 102, 1012, 1029
"""BERT's ids, at which the model splits a prompt into phrases whatever its tokenizer says."""


@dataclass(slots=True)
class Prompt:
    token_ids: list[int] = field(default_factory=lambda: [START, END])
    spans: list[tuple[str, slice]] = field(default_factory=list)
    """Each phrase's category and tokens."""

    def add(self, category: str, phrase_ids: list[int]) -> None:
        start = len(self.token_ids) - 1
        self.token_ids[start:start] = [*phrase_ids, FULL_STOP]
        self.spans.append((category, slice(start, start + len(phrase_ids))))


def write_prompts(vocabulary: Vocabulary, tokenizer: Any, most_tokens: int) -> list[Prompt]:
    """People alone, and then the whole vocabulary in as few prompts as hold it.

    Phrases compete within a prompt, so beside a user's "child" a child might score too low as a person to be blurred.
    """
    people, prompts = Prompt(), [Prompt()]
    people.add(PERSON, _token_ids(PERSON, tokenizer, most_tokens))
    for category in vocabulary:
        for phrase in category.phrases:
            phrase_ids = _token_ids(phrase, tokenizer, most_tokens)
            if len(prompts[-1].token_ids) + len(phrase_ids) + 1 > most_tokens:
                prompts.append(Prompt())
            prompts[-1].add(category.name, phrase_ids)
    return [people, *(prompt for prompt in prompts if prompt != people)]


def _token_ids(phrase: str, tokenizer: Any, most_tokens: int) -> list[int]:
    ids = [one for one in tokenizer.encode(phrase, add_special_tokens=False) if one not in (FULL_STOP, QUESTION_MARK)]
    if not 0 < len(ids) <= most_tokens - 3 or set(ids) & set(tokenizer.all_special_ids):
        raise UsageError(
            f"The detector's tokenizer cannot read '{phrase}'. Give that category a few English words under "
            "`prompts` in the vocabulary, and check that the model has its tokenizer's files."
        )
    return ids


def read_answer(
    prompt: Prompt, token_scores: np.ndarray, boxes: np.ndarray, settings: PerceiveSettings
) -> Iterator[Detection]:
    """Each box under its best label. `token_scores` is (boxes, tokens); `boxes` are centres and sizes."""
    # The mean, since "traffic light" and "traffic sign" have the same best token when only "traffic" is sure.
    scores = np.stack([token_scores[:, span].mean(axis=1) for _, span in prompt.spans], axis=1)
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2]).clip(0, 1)
    solid = (corners[:, 2:] > corners[:, :2]).all(axis=1)
    for row in np.flatnonzero(solid & (scores.max(axis=1) >= settings.least_score(PERSON))):
        category, score = prompt.spans[scores[row].argmax()][0], float(scores[row].max())
        if score >= settings.least_score(category):
            yield Detection(category, score, tuple(corners[row].tolist()))
