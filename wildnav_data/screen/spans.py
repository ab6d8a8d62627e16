"""The ledger that accounts for every second of a video."""

from dataclasses import dataclass

KEPT = "kept"


@dataclass(frozen=True, slots=True)
class Span:
    start_s: float
    end_s: float
    verdict: str
    detail: str = ""
