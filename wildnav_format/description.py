"""dataset.json: what a reader must know, and the settings that later builds inherit."""

import hashlib
import json
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from wildnav_format import vocabulary
from wildnav_format.schema import VideoRecord

CONVENTIONS = {
    "positions": "metres on the ground plane: x forward, y left",
    "yaw": "radians, counter-clockwise",
    "origin": "of an episode, the camera at time t, with x where it faces; of a frame, the start of its segment",
    "t": "seconds since the first displayed frame",
    "box": "left, top, right, bottom, as fractions of the picture",
    "rate_hz": 1,
    "history_steps": vocabulary.HISTORY_STEPS,
    "future_steps": vocabulary.FUTURE_STEPS,
    "route_steps": vocabulary.ROUTE_STEPS,
}


class Description(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """The contents of dataset.json."""

    format: str
    format_version: int
    label_rules_version: int
    conventions: dict[str, Any]
    vocabularies: dict[str, list[str]]
    settings: dict[str, Any]

    @cached_property
    def values(self) -> dict[str, Any]:
        return _values(self.settings)

    def old_values(self, record: VideoRecord) -> dict[str, Any]:
        """The values with which a video was built, where they are not the dataset's."""
        built = _recorded_values(record.settings)
        return {name: built[name] for name, value in self.values.items() if built.get(name, value) != value}

    @property
    def blurring(self) -> float | None:
        return _blurring(self.values)

    def has_blurring(self, record: VideoRecord) -> bool:
        """Whether the video was blurred as these settings ask."""
        return _blurring(self.values | self.old_values(record)) == self.blurring


@lru_cache(maxsize=64)
def _recorded_values(settings: str) -> dict[str, Any]:
    """Cached, since thousands of videos have the same settings."""
    return _values(json.loads(settings))


def _blurring(values: dict[str, Any]) -> float | None:
    return None if values["perceive.keep_faces"] else values["perceive.blur_score"]


def _values(settings: dict[str, Any]) -> dict[str, Any]:
    # As one value, so that a stage that was added or taken out counts as a change.
    stages = json.dumps(settings.get("stages", {}), sort_keys=True)
    return dict(_leaves(settings | {"stages": stages}, ""))


def _leaves(tree: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif key == "vocabulary":  # too long for the messages that name a changed value
            digest = hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
            yield prefix + key, f"{len(value)} categories ({digest})"
        else:
            yield prefix + key, value
