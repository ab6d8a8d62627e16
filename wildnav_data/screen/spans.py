"""The ledger that accounts for every second of a video."""

import re
from dataclasses import dataclass

KEPT, DUPLICATE = "kept", "duplicate"
REMOVED_SOURCE = "a removed video"


@dataclass(frozen=True, slots=True)
class Span:
    start_s: float
    end_s: float
    verdict: str
    detail: str = ""


def repeat_detail(source: str, video_id: str, start_s: float, end_s: float) -> str:
    return f"repeats {source} ({video_id}) from {start_s:.1f} to {end_s:.1f} s"


def repeats_removed(span: Span) -> bool:
    return span.verdict == DUPLICATE and span.detail.startswith(f"repeats {REMOVED_SOURCE} (")


def original_id(repeat: Span) -> str | None:
    named = re.search(r"\(([0-9a-f]{16})\) from \S+ to \S+ s$", repeat.detail)
    return named[1] if named else None
