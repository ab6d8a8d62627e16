"""README.md, the dataset card. Hugging Face `datasets` takes its configs and splits from it."""

import hashlib
import re
from collections import Counter

import msgspec

from wildnav_data.dataset.description import Description
from wildnav_data.dataset.layout import DESCRIPTION, STAGING, Dataset
from wildnav_data.dataset.schema import TABLES, VideoRecord

CARD = "README.md"
_LEASE = f"{STAGING}/card.lock"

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


def write_description(dataset: Dataset, description: Description) -> None:
    if dataset.description() != description:
        with dataset.store.lease(_LEASE):
            text = msgspec.json.format(msgspec.json.encode(description)) + b"\n"
            dataset.store.put(DESCRIPTION, text, via=f"{STAGING}/description.part")


def card_is_current(dataset: Dataset) -> bool:
    return dataset.store.exists(CARD) and dataset.store.read(CARD) == _card(dataset)


def refresh_card(dataset: Dataset) -> None:
    if not card_is_current(dataset):
        # Made again under the lease, so that of two runs the last to write has seen the other's videos.
        with dataset.store.lease(_LEASE):
            dataset.store.put(CARD, _card(dataset), via=f"{STAGING}/card.part")


def _card(dataset: Dataset) -> bytes:
    records = sorted(dataset.records().values(), key=lambda record: (record.city, record.source, record.video_id))
    episodes = sum((Counter(record.episodes_by_split) for record in records), Counter[str]())
    lines = [
        "---",
        "task_categories: [robotics]",
        *_configs(dataset, records),
        "---",
        _INTRODUCTION,
        "## Splits\n\n| Split | Episodes |\n|---|---|",
        *(_row(split, count) for split, count in sorted(episodes.items())),
        "\n## Sources and licences\n\nThe pictures stay under the licences of their videos.\n",
        "| Source | Video id | City | Seconds | Licence | URL |\n|---|---|---|---|---|---|",
        *(
            _row(r.source, r.video_id, r.city, round(r.duration_s), r.license or "not stated", r.url or "")
            for r in records
        ),
    ]
    return "\n".join([*lines, ""]).encode()


def _configs(dataset: Dataset, records: list[VideoRecord]) -> list[str]:
    files = dataset.files()
    lines = []
    for table in TABLES:
        own = {path: size for path, size in files.items() if path.startswith(f"{table}/")}
        if not own:
            continue
        # `datasets` keys its cache on this text and not on the files, so it must change whenever they do.
        digest = hashlib.sha256(msgspec.json.encode([own, records])).hexdigest()[:16]
        lines += [f"- config_name: {table}", f"  description: digest {digest}"]
        lines += ["  default: true"] * (table == "episodes") + ["  data_files:"]
        for folder in sorted({path.rpartition("/")[0] for path in own}):
            lines += [f"  - split: {folder.partition('/')[2] or 'train'}", f"    path: {folder}/*.parquet"]
    return ["configs:", *lines] if lines else []


def _row(*cells: object) -> str:
    """Users' text is escaped, so that it is never read as Markdown, HTML or the end of a cell."""
    texts = (" ".join(str(cell).split()) for cell in cells)
    return "| " + " | ".join(re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text) for text in texts) + " |"
