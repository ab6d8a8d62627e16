"""Prompts and rationales as token ids."""

import json
from pathlib import Path

from tokenizers import Tokenizer
from transformers import AutoTokenizer

from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.data.batch import Observations
from wildnav_model.policies.wildnav.families.base import Family
from wildnav_model.policies.wildnav.settings import WildNavSettings

QUERY = -1
"""Stands for <PLAN_QUERY>. It is outside the vocabulary, so no text can spell it and no model can generate it."""


class Wording:
    def __init__(self, settings: WildNavSettings, family: Family, folder: Path) -> None:
        self._decimals, self._closing = settings.decimals, family.closing
        self._marked = AutoTokenizer.from_pretrained(folder).backend_tokenizer
        # A tokenizer that was saved after use remembers how it padded and cut.
        self._marked.no_padding()
        self._marked.no_truncation()
        # Without the added tokens, a text that holds the name of one stays text.
        self._plain = Tokenizer.from_str(json.dumps(json.loads(self._marked.to_str()) | {"added_tokens": []}))
        self.end: int = self._marked.token_to_id(family.end_token)
        self.picture: int = self._marked.token_to_id(family.picture_token)
        self.start = (
            self._template(family.opening)
            + self.encode(settings.instruction)
            + self._template(family.picture() * HISTORY_STEPS)
        )
        """What every prompt begins with, pictures included."""

    def prompts(self, seen: Observations) -> list[list[int]]:
        # The history's last position is always 0,0.
        return [
            self.start + self._template(f"Past {self._points(past[:-1])} Goal {self._points([goal])}{self._closing}")
            for past, goal in zip(seen.history.tolist(), seen.goal.tolist(), strict=True)
        ]

    def encode(self, text: str) -> list[int]:
        return self._plain.encode(text, add_special_tokens=False).ids

    def decode(self, ids: list[int]) -> str:
        return self._plain.decode(ids)

    def speakable(self) -> list[int]:
        """The ids that a reply may hold: text, and its end."""
        return [*set(range(self._plain.get_vocab_size())) - set(self._marked.get_added_tokens_decoder()), self.end]

    def _template(self, text: str) -> list[int]:
        return self._marked.encode(text, add_special_tokens=False).ids

    def _points(self, points: list[list[float]]) -> str:
        return " ".join(f"{x:z.{self._decimals}f},{y:z.{self._decimals}f}" for x, y in points)
