"""Choosing episodes: by a list of their ids, or by hours."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_model.data.dataset import Shard
from wildnav_model.data.episodes import Episodes, Part
from wildnav_model.errors import UsageError

EPISODES_AN_HOUR = 3600


def read_ids(path: Path) -> set[str]:
    """From a Parquet file's episode_id column, or a text file with an id on each line."""
    try:
        if path.suffix.lower() == ".parquet":
            ids = set(pq.read_table(path, columns=["episode_id"]).column(0).drop_null().to_pylist())
        else:
            ids = {word.strip('",;') for word in path.read_text("utf-8-sig").lower().split()} - {"episode_id", ""}
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UsageError(
            f"{path} cannot be read ({error}). Give UTF-8 text with an episode_id on each line, or Parquet."
        ) from None
    if not ids:
        raise UsageError(f"{path} lists no episode.")
    return ids


def with_ids(shards: Iterable[Shard], ids: Collection[str], origin: str) -> Episodes:
    """Every id must be found. `origin` names the list in an error."""
    missing = set(ids)
    videos = {episode_id.partition("-")[0] for episode_id in ids}
    parts = []
    for part, table in Episodes.of(shard for shard in shards if shard.video_id in videos).tables("episode_id"):
        own = table.column(0).to_pylist()
        parts.append(Part(part.shard, [row for row, episode_id in enumerate(own) if episode_id in missing]))
        missing.difference_update(own)
    if missing:
        raise UsageError(
            f"{len(missing):,} of the {len(ids):,} episodes of {origin} are not in the dataset, such as "
            f"'{min(missing)[:40]}'. Give the dataset that the list was made from."
        )
    return Episodes(parts)


def first_hours(episodes: Episodes, hours: float) -> Episodes:
    """Whole videos in a fixed random order, so that fewer hours are a part of more."""
    parts = sorted(episodes.parts, key=lambda part: hashlib.sha256(part.shard.video_id.encode()).digest())
    return Episodes(parts).between(0, max(round(hours * EPISODES_AN_HOUR), 1))
