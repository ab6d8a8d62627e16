"""`wildnav verify`: the checks of a dataset's files, and those that need the labelling rules or deduplication."""

import bisect
import json
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dataset.verify import Findings, VideoRows, verify_tables
from wildnav_data.dedup.duplicates import within
from wildnav_data.dedup.originals import duplicates_in, original_exists
from wildnav_data.dedup.store import (
    INDEX,
    fingerprint_path,
    index_name,
    read_fingerprints,
    read_signature,
    signature_path,
    signed_ids,
)
from wildnav_data.episodes.cutting import episode_id
from wildnav_data.episodes.meta_actions import meta_action
from wildnav_data.episodes.sampling import block_of, goal_horizon_s, has_arrived, split_of
from wildnav_data.episodes.settings import EpisodeSettings
from wildnav_data.screen.spans import KEPT, Span, original_id
from wildnav_format.errors import SourceError
from wildnav_format.folder import LITTER
from wildnav_format.schema import Row, VideoRecord
from wildnav_format.vocabulary import (
    FUTURE_STEPS,
    HISTORY_STEPS,
    LABEL_RULES_VERSION,
    ROUTE_STEPS,
)


def verify(dataset: Dataset) -> Findings:
    findings = verify_tables(dataset, partial(_check_video, dataset))
    findings.faults += _index_faults(dataset)
    try:
        for video_id in sorted(dataset.removed_ids() - read_fingerprints(dataset).keys()):
            findings.notices.append(f"{fingerprint_path(video_id)} is missing, so that video's copies can come back")
    except SourceError as error:
        findings.faults.append(str(error))
    for video_id in sorted(signed_ids(dataset) - findings.video_ids):
        findings.notices.append(f"{video_id} is unfinished; run the same command again to complete it")
    return findings


def _check_video(dataset: Dataset, video: VideoRows) -> tuple[list[str], list[str]]:
    duplicates = duplicates_in(video.spans)
    faults = [*_rule_faults(video)] if video.is_well_formed else []
    faults += _signature_faults(dataset, video.record.video_id, duplicates)
    lost_original = any(original_id(span) and not original_exists(dataset, span) for span in duplicates)
    return faults, ["repeats a video that is no longer in the dataset; build it again"] * lost_original


def _rule_faults(video: VideoRows) -> Iterator[str]:
    """Checks spans, splits and labels. Stretches are worked out afresh, not by the labelling code."""
    record, frames, spans, episodes = video.record, video.frames, video.spans, video.episodes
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


def _signature_faults(dataset: Dataset, video_id: str, duplicates: list[Span]) -> Iterator[str]:
    """Checks a video's duplicates against its signature, which it need not have."""
    if nameless := [span for span in duplicates if original_id(span) is None]:
        yield f"the duplicate at {nameless[0].start_s:.1f} s names no original"
    try:
        signature = read_signature(dataset, video_id)
    except SourceError as error:
        yield str(error)
        return
    if signature and within(signature.seconds.t, (span for span in duplicates if original_exists(dataset, span))).any():
        yield f"{signature_path(video_id)} claims footage that is a duplicate; delete it, and builds make it again"


def _index_faults(dataset: Dataset) -> Iterator[str]:
    for name in sorted(dataset.store.sizes(INDEX).keys() - LITTER):
        with suppress(FileNotFoundError):  # a run has just merged it
            if index_name(dataset.store.read(f"{INDEX}/{name}")) != name:
                yield f"{INDEX}/{name} is damaged or does not belong there; delete it, and builds make it again"
