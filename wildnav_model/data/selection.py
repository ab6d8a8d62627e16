"""Choosing episodes: by a list of their ids, or by hours."""

import hashlib
from collections.abc import Collection, Iterable

from wildnav_format.errors import UsageError
from wildnav_format.id_lists import COLUMN, typed_ids
from wildnav_model.data.dataset import Shard
from wildnav_model.data.episodes import Episodes, Part
from wildnav_model.data.files import Folder

EPISODES_AN_HOUR = 3600


def read_ids(folder: Folder, name: str) -> set[str]:
    try:
        if name.lower().endswith(".parquet"):
            with folder.parquet(name) as (parquet, _):
                if COLUMN not in parquet.schema_arrow.names:
                    raise ValueError(f"it has no {COLUMN} column")
                ids = set(parquet.read([COLUMN])[COLUMN].cast("string").drop_null().to_pylist())
        else:
            ids = set(typed_ids(folder.read(name).decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise UsageError(f"{folder}/{name} is not UTF-8 text. Save it as that, or as 'CSV UTF-8'.") from None
    except Exception as error:  # each store has its own errors for a wrong key or address
        raise UsageError(
            f"{folder}/{name} cannot be read ({error}). Give an id on each line, or a CSV or Parquet table with an "
            f"{COLUMN} column."
        ) from None
    if not ids:
        raise UsageError(f"{folder}/{name} lists no episode.")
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
