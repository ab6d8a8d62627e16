"""README.md, the dataset card. Hugging Face `datasets` takes its configs and splits from it."""

import hashlib
import re
from collections import Counter

import msgspec

from wildnav_data.dataset.dataset import Dataset
from wildnav_format.dataset import CARD, STAGING, SaveIndex
from wildnav_format.schema import TABLES, VideoRecord, table_of

_INTRODUCTION = """\
# Navigation episodes from first-person video

Made by WILD-Nav, which rewrites this file on every change. Every label is model-labelled. Positions are metres on
the ground: x forward, y left. `dataset.json` has the conventions, vocabularies and settings.

| Config | One row is |
|---|---|
| `episodes` | five seconds of history, five of future, a goal, a meta-action and a rationale |
| `frames` | one second's picture, pose and camera; an episode at `t` has the frames `t-4` to `t+5` of its `video_id` |
| `spans` | an interval of a video, kept or dropped with a reason |
| `videos` | a video: where it came from and how it was built |
"""
_OPTIONAL_ROWS = {
    "scene_embeddings": "the scene model's embedding and tags of the frame at `t`, for some of the frames",
    "object_tracks": "the id and velocity of one of the `objects` of the frame at `t`",
}


def card_is_current(dataset: Dataset) -> bool:
    return _is_written(dataset, _card(dataset))


def refresh_card(dataset: Dataset) -> None:
    """Rewrites the card and the indexes if they are stale. A run calls it after it has published or removed.

    The card has a lock of its own, which no publish needs. Whoever holds it last has read the videos last, so the
    last card is never older than the last change.
    """

    def put(path: str, data: bytes) -> None:
        lease.confirm()
        dataset.store.put(path, data, via=f"{STAGING}/readme.part")

    # Even the comparison needs the lock: another run may be about to write a card that it made earlier.
    with dataset.store.lease(f"{STAGING}/readme.lock") as lease:
        if not _is_written(dataset, card := _card(dataset, save_index=put)):
            put(CARD, card)


def _is_written(dataset: Dataset, card: bytes) -> bool:
    return dataset.store.is_file(CARD) and dataset.store.read(CARD) == card


def _card(dataset: Dataset, save_index: SaveIndex | None = None) -> bytes:
    records = sorted(dataset.records(save_index).values(), key=lambda r: (r.city, r.source, r.video_id))
    origins = dataset.origins(save_index)
    channels = Counter(origins[r.video_id].channel for r in records if r.video_id in origins)
    credits = sorted((name, count) for name, count in channels.items() if name)
    episodes = sum((Counter(record.episodes_by_split) for record in records), Counter[str]())
    files = dataset.files()
    tables = {table_of(path) for path in files}
    custom = sorted(tables - TABLES.keys())
    added = "".join(f"| `{table}` | {row} |\n" for table, row in _OPTIONAL_ROWS.items() if table in tables)
    added += "".join(f"| `{_config(table)}` | added by a custom stage, in `{table}/` |\n" for table in custom)
    lines = [
        "---",
        "task_categories: [robotics]",
        *_configs([*TABLES, *custom], files, records),
        "---",
        _INTRODUCTION + added,
        "## Splits\n\n| Split | Episodes |\n|---|---|",
        *(_row(split, count) for split, count in sorted(episodes.items())),
        "\n## Sources and licences\n\nThe pictures stay under the licences of their videos.\n",
        "| Source | Video id | City | Seconds | Licence | URL |\n|---|---|---|---|---|---|",
        *(
            _row(r.source, r.video_id, r.city, round(r.duration_s), r.license or "not stated", r.url or "")
            for r in records
        ),
    ]
    if credits:
        lines += ["\n## Channels\n\n`origins/` names each video's.\n\n| Channel | Videos |\n|---|---|"]
        lines += [_row(*credit) for credit in credits]
    return "\n".join([*lines, ""]).encode()


def _config(table: str) -> str:
    return table.rpartition("/")[2]


def _configs(tables: list[str], files: dict[str, int], records: list[VideoRecord]) -> list[str]:
    lines, encoded = [], msgspec.Raw(msgspec.json.encode(records))
    for table in tables:
        own = {path: size for path, size in files.items() if path.startswith(f"{table}/")}
        if not own:
            continue
        # `datasets` keys its cache on this text and not on the files, so it must change whenever they do.
        version = hashlib.sha256(msgspec.json.encode([own, encoded])).hexdigest()[:16]
        # Quoted, since YAML reads some names, such as `no` and `null`, as other things.
        name = table if table in TABLES else f'"{_config(table)}"'
        lines += [f"- config_name: {name}", f"  description: digest {version}"]
        lines += ["  default: true"] * (table == "episodes") + ["  data_files:"]
        for folder in sorted({path.rpartition("/")[0] for path in own}):
            split = folder.partition("/")[2] if table == "episodes" else "train"
            lines += [f"  - split: {split}", f"    path: {folder}/*.parquet"]
    return ["configs:", *lines] if lines else []


def _row(*cells: object) -> str:
    """A row of a Markdown table. Text is escaped, so that it is never read as Markdown, HTML or the end of a cell."""
    texts = (" ".join(str(cell).split()) for cell in cells)
    return "| " + " | ".join(re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text) for text in texts) + " |"
