"""What the dataset lacks or has little of, by a checklist of the conditions that a policy will meet."""

from typing import Literal

import numpy as np
import pyarrow as pa

from wildnav_data.longtail.conditions import UNKNOWN, Conditions
from wildnav_data.longtail.corpus import Corpus
from wildnav_data.longtail.patterns import MIN_EVENTS, SCARCE_SHARE
from wildnav_data.longtail.ranking import HardSet
from wildnav_data.longtail.tail import TABLES
from wildnav_format.scene_tags import TAGS
from wildnav_format.schema import Row
from wildnav_format.vocabulary import META_ACTIONS

Status = Literal["missing", "not_seen", "hard", "scarce", "covered", "unknown"]
TO_FILM: tuple[Status, ...] = ("missing", "not_seen", "hard", "scarce")
ORDER = (*TO_FILM, "covered", "unknown")

MIN_EXAMINED_SHARE = 0.5
MIN_VIDEOS = 3
"""From fewer, a policy may learn the place and not the condition."""
HARD_LIFT = 1.5
"""How many times the mean ADE of the others a condition must have, to be hard."""
MAX_HARD_SHARE = 0.5
"""More of what most episodes already have is not what the dataset needs."""


def _turns(side: str) -> list[str]:
    return [action for action in META_ACTIONS if action.removeprefix("sharp_").startswith(side)]


CHECKLIST: dict[str, dict[str, list[str]]] = {
    "stop": {"action": ["stop"]},
    "night": {"time_of_day": ["night"]},
    "rain": {"weather": ["rain"]},
    "crossing": {"crossing": ["crossing"], "surface": ["crosswalk"]},
    "left turn": {"action": _turns("left")},
    "right turn": {"action": _turns("right")},
    "crowd": {"crowd": ["crowd"]},
    "someone oncoming": {"oncoming": ["oncoming"]},
    "following someone": {"following": ["following"]},
    "yielding": {"yielding": ["yielding"]},
    "waiting": {"action": ["wait"]},
    "sidestep": {"action": ["sidestep_left", "sidestep_right"]},
    "turning back": {"action": ["turn_back"]},
    "daylight": {"time_of_day": ["day"]},
    "dusk": {"time_of_day": ["dusk"]},
    "snow": {"weather": ["snow"], "surface": ["snow"]},
}
"""Most needed first. Any of the listed values shows a condition, but only the first kind can rule it out."""


def coverage(dataset: Conditions, mined: Conditions, corpus: Corpus, hard: HardSet, is_suspect: np.ndarray) -> pa.Table:
    """The counts are of the `dataset`, and the errors of the mined episodes with trusted labels."""
    is_trusted, rows = corpus.is_scored & ~is_suspect, list[Row]()
    tagged = np.count_nonzero(np.any([dataset.columns[tag].codes != UNKNOWN for tag in TAGS], axis=0))
    for name, values in CHECKLIST.items():
        (has, is_known), (mined_has, mined_is_known) = _holds(dataset, values), _holds(mined, values)
        own, others = mined_has & is_trusted, mined_is_known & ~mined_has & is_trusted
        row: Row = {
            "condition": name,
            "episodes": int(has.sum()),
            "videos": len(np.unique(dataset.video[has])),
            "known": int(is_known.sum()),
            "unknown": int((~is_known).sum()),
            "events": len(np.unique(hard.event[own[hard.rows]])),
            "ade": float(corpus.ade[own].mean()) if own.any() else None,
            "example_id": corpus.ids[np.where(own, corpus.ade, -1).argmax()].as_py() if own.any() else None,
        }
        is_hard = row["events"] >= MIN_EVENTS and others.any() and row["ade"] >= HARD_LIFT * corpus.ade[others].mean()
        # Fine weather is often left null, so most episodes of a tagged dataset would not count as examined for rain.
        examined = int(tagged) if next(iter(values)) in TAGS else row["known"]
        rows.append(row | {"status": _status(row, is_hard, examined)})
    rows.sort(key=lambda row: (ORDER.index(row["status"]), -(row["ade"] or 0)))
    return pa.Table.from_pylist(rows, TABLES["coverage"])


def evidence(row: Row) -> str:
    """Why a row of the table has its status."""
    if row["status"] == "missing":
        return "none at all"
    unknown = f"; unknown in {row['unknown']:,}" if row["unknown"] else ""
    if not row["episodes"]:
        return f"none in {_counted(row['known'], 'episode')}{unknown}"
    has = f"{_counted(row['episodes'], 'episode')} in {_counted(row['videos'], 'video')}"
    return f"{has}, with {row['events']:,} hard events" if row["status"] == "hard" else f"only {has}{unknown}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _holds(conditions: Conditions, values: dict[str, list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Which episodes have the condition, and of which that is known."""
    has = np.any([conditions.columns[kind].equals(value) for kind, own in values.items() for value in own], axis=0)
    return has, has | (conditions.columns[next(iter(values))].codes != UNKNOWN)


def _status(row: Row, is_hard: bool, examined: int) -> Status:
    episodes = row["known"] + row["unknown"]
    if is_hard and row["episodes"] < MAX_HARD_SHARE * episodes:
        return "hard"
    # What a quarter of the episodes have is not scarce, however few the videos are.
    if row["episodes"] >= SCARCE_SHARE * episodes and (row["videos"] >= MIN_VIDEOS or row["episodes"] >= episodes / 4):
        return "covered"
    if examined < MIN_EXAMINED_SHARE * episodes:
        return "unknown"
    return "scarce" if row["episodes"] else "not_seen" if row["unknown"] else "missing"
