"""The videos as a whole: hours by place, what was dropped, and how they were built."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from wildnav_data.dataset.reading import table_files
from wildnav_data.report.census import Census
from wildnav_data.report.facets import numbers_in
from wildnav_data.report.reading import each, read_columns
from wildnav_data.report.sql import last_part
from wildnav_data.screen.spans import KEPT, REASONS, Reason
from wildnav_format.schema import SPANS, Row, VideoRecord

SPAN_COLUMNS = ["start_s", "end_s", "verdict", "detail"]
PICTURED_SPANS = 42
"""Of each reason, the longest."""
STAGES = {"reconstruct": "Paths", "detect": "Objects", "screen": "Screening", "explain": "Rationales"}


@dataclass(frozen=True, slots=True)
class Ledger:
    by_video: list[pa.Table]
    reasons: list[Row]
    """Those that cost most come first. Each has its totals and its longest spans."""


def read_ledger(census: Census) -> Ledger:
    def read(video: VideoRecord) -> pa.Table:
        return read_columns(census.dataset, table_files(video, "spans")[0], SPAN_COLUMNS)

    by_video = each(census.dataset, read, census.videos)
    spans = pa.concat_tables([SPANS.empty_table().select(SPAN_COLUMNS), *by_video]).combine_chunks()
    starts = np.cumsum([0, *map(len, by_video)])
    seconds = spans["end_s"].to_numpy() - spans["start_s"].to_numpy()
    names = sorted(set(spans["verdict"].unique().to_pylist()) - {KEPT})
    verdicts = numbers_in(names, spans["verdict"])
    reasons = []
    for number, name in enumerate(names):
        rows = np.flatnonzero(verdicts == number)
        longest = rows[np.argsort(-seconds[rows], kind="stable")[:PICTURED_SPANS]]
        examples = spans.take(longest).to_pylist()
        for span, row, video in zip(examples, longest, np.searchsorted(starts, longest, "right") - 1, strict=True):
            record = census.videos[video]
            span |= {"video_id": record.video_id, "source": record.source, "index": int(row - starts[video])}
        reason = REASONS.get(name, Reason("", ""))
        totals = {"seconds": float(seconds[rows].sum()), "count": len(rows)}
        reasons.append({"name": name, "meaning": reason.meaning, "advice": reason.advice, "spans": examples, **totals})
    return Ledger(by_video, sorted(reasons, key=lambda reason: -reason["seconds"]))


def totals(videos: list[VideoRecord]) -> Row:
    return {
        "videos": len(videos),
        "seconds": sum(video.duration_s for video in videos),
        "kept_s": sum(part.seconds for video in videos for part in video.seconds_by_verdict if part.name == KEPT),
        "episodes": sum(sum(video.episodes_by_split.values()) for video in videos),
    }


def listed(video: VideoRecord) -> Row:
    return {"id": video.video_id, "source": video.source, "city": video.city, "country": video.country} | totals(
        [video]
    )


def places(videos: list[VideoRecord], column: str) -> list[Row]:
    groups = defaultdict(list)
    for video in videos:
        groups[getattr(video, column)].append(video)
    rows = [{"id": name, "label": name or "Not given"} | totals(group) for name, group in groups.items()]
    return sorted(rows, key=lambda row: -row["seconds"])


def how_built(videos: list[VideoRecord]) -> list[Row]:
    """Only these few values: other settings and a model's own name may be paths on this machine."""
    uses = {
        title: [last_part(video.backends.get(stage) or "none") for video in videos] for stage, title in STAGES.items()
    }
    uses["Goals"] = [json.loads(video.settings)["episodes"]["goal"] for video in videos]
    uses["Licences"] = [video.license or "not given" for video in videos]
    return [
        {"title": title, "values": [{"name": name, "videos": count} for name, count in Counter(names).most_common()]}
        for title, names in uses.items()
    ]


def footage_notices(census: Census) -> list[str]:
    notices = []
    if unblurred := sum(json.loads(video.settings)["perceive"]["keep_faces"] for video in census.videos):
        which = "" if unblurred == len(census.videos) else f" in {unblurred:,} of the videos"
        notices.append(f"Heads are not blurred{which} (--keep-faces). Look before you pass this report on.")
    if census.left_out:
        notices.append(f"Unfinished videos are left out: {len(census.left_out):,}. `wildnav verify` lists them.")
    return notices
