"""README.md, the dataset card. Hugging Face `datasets` takes its configs and splits from it."""

import hashlib
import re
from collections import Counter

import msgspec

from wildnav_data.dataset.description import Description
from wildnav_data.dataset.intent import builds, digest
from wildnav_data.dataset.layout import DESCRIPTION, STAGING, Dataset
from wildnav_data.dataset.publishing import has_complete_draft, has_held_draft
from wildnav_format.errors import UsageError
from wildnav_format.schema import TABLES, VideoRecord

CARD = "README.md"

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
    """Refuses if the dataset is no longer the one for which the run planned these settings."""
    if dataset.description() == description:
        return
    with dataset.lease() as lease:
        found, intent = digest(dataset.description()), dataset.intent
        if found == digest(description):
            return
        if intent and found != intent.description_found:
            raise UsageError(
                "Another run has just given this dataset other settings. Run the same command again to have them "
                "compared with yours, or build into a new folder."
            )
        # In this order, since a draft turns into a video without this lease.
        if intent and (has_complete_draft(dataset) or builds(dataset.records()) != intent.videos_found):
            raise UsageError(
                "Another run is publishing to this dataset with its present settings. Run this again when it has ended."
            )
        if intent and intent.changes_blurring:
            for video_id, record in dataset.records().items():
                if not (description.has_blurring(record) or has_held_draft(dataset, video_id)):
                    raise UsageError(f"The blurring is unchanged, since {record.source} was not built again with it.")
        lease.confirm()
        text = msgspec.json.format(msgspec.json.encode(description)) + b"\n"
        dataset.store.put(DESCRIPTION, text, via=f"{STAGING}/description.part")


def card_is_current(dataset: Dataset) -> bool:
    return _is_written(dataset, _card(dataset, remember=False))


def refresh_card(dataset: Dataset) -> None:
    # Even the comparison needs the lease: another run may be about to write a card that it made earlier.
    with dataset.lease() as lease:
        if not _is_written(dataset, card := _card(dataset, remember=True)):
            lease.confirm()
            dataset.store.put(CARD, card, via=f"{STAGING}/card.part")


def _is_written(dataset: Dataset, card: bytes) -> bool:
    return dataset.store.is_file(CARD) and dataset.store.read(CARD) == card


def _card(dataset: Dataset, remember: bool) -> bytes:
    records = sorted(dataset.records(remember).values(), key=lambda r: (r.city, r.source, r.video_id))
    origins = dataset.origins(remember)
    channels = Counter(origins[r.video_id].channel for r in records if r.video_id in origins)
    credits = sorted((name, count) for name, count in channels.items() if name)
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
    if credits:
        lines += ["\n## Channels\n\n`origins/` names each video's.\n\n| Channel | Videos |\n|---|---|"]
        lines += [_row(*credit) for credit in credits]
    return "\n".join([*lines, ""]).encode()


def _configs(dataset: Dataset, records: list[VideoRecord]) -> list[str]:
    files = dataset.files()
    lines = []
    for table in TABLES:
        own = {path: size for path, size in files.items() if path.startswith(f"{table}/")}
        if not own:
            continue
        # `datasets` keys its cache on this text and not on the files, so it must change whenever they do.
        version = hashlib.sha256(msgspec.json.encode([own, records])).hexdigest()[:16]
        lines += [f"- config_name: {table}", f"  description: digest {version}"]
        lines += ["  default: true"] * (table == "episodes") + ["  data_files:"]
        for folder in sorted({path.rpartition("/")[0] for path in own}):
            lines += [f"  - split: {folder.partition('/')[2] or 'train'}", f"    path: {folder}/*.parquet"]
    return ["configs:", *lines] if lines else []


def _row(*cells: object) -> str:
    """Users' text is escaped, so that it is never read as Markdown, HTML or the end of a cell."""
    texts = (" ".join(str(cell).split()) for cell in cells)
    return "| " + " | ".join(re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text) for text in texts) + " |"
