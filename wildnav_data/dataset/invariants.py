"""What must hold between one video's rows. Stretches and paths are worked out afresh, not by the labelling code."""

import bisect
import cmath
import json
import unicodedata
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from wildnav_data.episodes.cutting import episode_id
from wildnav_data.episodes.meta_actions import meta_action
from wildnav_data.episodes.sampling import block_of, goal_horizon_s, has_arrived, split_of
from wildnav_data.episodes.settings import EpisodeSettings
from wildnav_data.screen.spans import KEPT
from wildnav_format.schema import EPISODES, FRAMES, Row, VideoRecord
from wildnav_format.vocabulary import (
    FUTURE_STEPS,
    HISTORY_STEPS,
    LABEL_RULES_VERSION,
    META_ACTIONS,
    ROUTE_STEPS,
    SCENARIOS,
)

TOLERANCE_M = 0.002
"""Labels are rounded to the millimetre."""

REQUIRED = {
    "episodes": [name for name in EPISODES.names if not name.startswith(("rationale", "objects", "country"))],
    "frames": [name for name in FRAMES.names if name != "objects"],
    "spans": ["city", "source", "start_s", "end_s", "verdict"],
    "videos": ["city", "source", "duration_s", "settings", "build_id"],
}
"""The columns that are never null."""

Episodes = dict[str, list[Row]]
"""By the split in whose folder they lie."""


def frames_and_episodes(frames: list[Row], episodes: Episodes) -> Iterator[str]:
    """What holds even while a video is unfinished."""
    if any(earlier["t"] >= later["t"] for earlier, later in pairwise(frames)):
        yield "its frames are not in order of t, each once"
    by_t = {frame["t"]: frame for frame in frames}
    splits: dict[int, str] = {}
    faults: dict[str, int] = {}
    for split, rows in episodes.items():
        for episode in rows:
            found = list(_episode_faults(episode, by_t))
            if episode["split"] != split:
                found.append("lies in the folder of another split")
            used = range(episode["t"] - HISTORY_STEPS + 1, episode["t"] + len(episode["route"]) + 1)
            if {splits.setdefault(t, split) for t in used} != {split}:
                found.append("shares a frame with another split")
            for fault in found:
                faults.setdefault(fault, episode["t"])
    yield from (f"the episode at t={t} {fault}" for fault, t in faults.items())


def whole_video(record: VideoRecord, frames: list[Row], spans: list[Row], episodes: Episodes) -> Iterator[str]:
    rows = sorted((row for part in episodes.values() for row in part), key=lambda row: row["t"])
    if {row["city"] for row in (*frames, *spans, *rows)} - {unicodedata.normalize("NFC", record.city)}:
        yield "its tables do not all have its city, in NFC"
    edges = [0.0, *(edge for span in spans for edge in (span["start_s"], span["end_s"])), record.duration_s]
    if edges[::2] != edges[1::2] or any(span["start_s"] >= span["end_s"] for span in spans):
        yield "its spans do not tile the video"
        return
    if len({row["t"] for row in rows}) < len(rows):
        yield "it has two episodes at one t"

    settings = EpisodeSettings.model_validate(json.loads(record.settings)["episodes"])
    starts = [span["start_s"] for span in spans]
    span_index = {frame["t"]: bisect.bisect_right(starts, frame["t"]) - 1 for frame in frames}
    if outside := [t for t, index in span_index.items() if spans[index]["verdict"] != KEPT or t >= edges[-1]]:
        yield f"the frame at t={outside[0]} is not in a kept span"
    stretch_of = {f["t"]: (span_index[f["t"]], f["segment"], block_of(f["t"], settings)) for f in frames}
    route_steps = _route_steps(stretch_of)
    times = [row["t"] for row in rows]
    if surplus := sorted(set(times) - route_steps.keys()):
        yield f"the episode at t={surplus[0]} does not lie in one stretch"
    if lacking := sorted(route_steps.keys() - set(times)):
        yield f"there is no episode at t={lacking[0]}, whose ten frames lie in one stretch"
    if wrong := [row["t"] for row in rows if len(row["route"]) != route_steps.get(row["t"], len(row["route"]))]:
        yield f"the route at t={wrong[0]} does not end with its stretch"
    for row in rows:
        if row["split"] != (record.given_split or split_of(record.video_id, record.city, row["t"], settings)):
            yield f"the episode at t={row['t']} is not in the split that its hash or the user gave it"
            break
    if record.label_rules_version == LABEL_RULES_VERSION:
        yield from islice(_label_faults(record, rows, settings), 1)


def _label_faults(record: VideoRecord, episodes: list[Row], settings: EpisodeSettings) -> Iterator[str]:
    for row in episodes:
        history, future, goal = (np.array(row[name]) for name in ("history", "future", "goal"))
        by_rule = {
            "episode_id": episode_id(record.video_id, row["t"]),
            "goal_horizon_s": goal_horizon_s(row["episode_id"], len(row["route"]), settings),
            "meta_action": meta_action(history, future, record.platform),
            "arrived": has_arrived(goal, record.platform),
        }
        for name, value in by_rule.items():
            if row[name] != value:
                yield f"the episode at t={row['t']} has {name} {row[name]}, where the rules give {value}"


def _route_steps(stretch_of: dict[int, tuple[int, int, int]]) -> dict[int, int]:
    """For each second that must have an episode, the length of its route."""
    ahead: dict[int, int] = {}
    for t in sorted(stretch_of, reverse=True):
        ahead[t] = ahead[t + 1] + 1 if stretch_of.get(t + 1) == stretch_of[t] else 0
    back = HISTORY_STEPS - 1
    return {t: min(ahead[t], ROUTE_STEPS) for t in ahead if ahead.get(t - back, 0) >= back + FUTURE_STEPS}


def _episode_faults(episode: Row, frames: dict[int, Row]) -> Iterator[str]:
    t, history, route = episode["t"], episode["history"], episode["route"]
    points = [*history, *route]
    if (
        len(history) != HISTORY_STEPS
        or not FUTURE_STEPS <= len(route) <= ROUTE_STEPS
        or any(point is None or len(point) != 2 or None in point for point in points)
    ):
        yield "has a history or route of the wrong shape"
        return
    if episode["future"] != route[:FUTURE_STEPS]:
        yield "has a future that is not the start of its route"
    horizon_s = episode["goal_horizon_s"]
    if not FUTURE_STEPS <= horizon_s <= len(route) or episode["goal"] != route[horizon_s - 1]:
        yield "has a goal that is not on its route at goal_horizon_s"
    if episode["meta_action"] not in META_ACTIONS or not set(episode["scenarios"]) <= set(SCENARIOS):
        yield "has a label outside the vocabularies"
    if (episode["rationale"] is None) != bool(episode["rationale_failure"]):
        yield "must have either a rationale or the cause of its absence"
    elif episode["rationale"] and (episode["rationale"]["planning"] or {}).get("meta_action") != episode["meta_action"]:
        yield "has a rationale that plans another meta-action"

    own = [frames.get(second) for second in range(t - HISTORY_STEPS + 1, t + len(route) + 1)]
    positions = np.array([complex(frame["x"], frame["y"]) for frame in own if frame])
    if len(positions) < len(own):
        yield "lacks some of its frames"
        return
    seen = (positions - positions[HISTORY_STEPS - 1]) * cmath.exp(-1j * frames[t]["yaw"])
    if not (np.abs(seen - np.array(points) @ [1, 1j]) <= TOLERANCE_M).all():
        yield "has a path that is not that of its frames"
