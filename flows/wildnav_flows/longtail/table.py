"""The paper's ablation table. Every figure in it is one that `wildnav-model eval` worked out."""

import json
import statistics
from pathlib import Path

import msgspec
import pyarrow.parquet as pq

from wildnav_data.longtail.predictions import METADATA_KEY
from wildnav_data.longtail.tail import Benchmark, Sets
from wildnav_flows import markdown
from wildnav_format.errors import UsageError

HEADINGS = ("Method", "Test-all ADE", "Test-all FDE", "Test-hard ADE", "Test-hard FDE", "Meta-action %")


class Scores(msgspec.Struct, frozen=True):
    test_all_ade: float | None
    test_all_fde: float | None
    test_hard_ade: float | None
    test_hard_fde: float | None
    meta_action_accuracy: float | None


class Row(msgspec.Struct, frozen=True):
    method: str
    seeds: list[Scores]

    def cells(self) -> list[str]:
        *errors, accuracy = zip(*map(msgspec.structs.astuple, self.seeds), strict=True)
        return [self.method, *(_spread(values, 1, 3) for values in errors), _spread(accuracy, 100, 1)]


class Ablation(msgspec.Struct, frozen=True):
    benchmark: Benchmark
    sets: Sets
    steps: int
    rows: list[Row]

    @property
    def caption(self) -> str:
        seeds = len(self.rows[-1].seeds)
        spread = f"as mean ± standard deviation over {seeds} seeds" if seeds > 1 else "of one seed"
        return (
            f"Errors are in metres, {spread}. "
            f"Each fine-tune took {self.steps:,} steps on {self.sets.episodes:,} episodes. "
            f"Test-all has {self.benchmark.episodes:,} episodes and Test-hard {self.benchmark.hard:,} "
            f"(benchmark {self.benchmark.version}). Test-hard is where the first row did worst, so any other policy "
            "tends to do better there: compare with +Random."
        )

    def markdown(self) -> str:
        return f"{markdown.table(HEADINGS, (row.cells() for row in self.rows))}\n\n{markdown.text(self.caption)}\n"

    def save(self, folder: Path) -> None:
        (folder / "ablation.md").write_text(self.markdown(), encoding="utf-8")
        (folder / "ablation.json").write_bytes(msgspec.json.format(msgspec.json.encode(self)))


def read_scores(predictions: Path, benchmark: Benchmark) -> Scores:
    with predictions.open("rb") as file:
        found = json.loads(pq.read_metadata(file).metadata[METADATA_KEY])
    if found["benchmark"] != benchmark.version:
        raise UsageError(f"{predictions} was scored on another benchmark. Delete it, or give another --out.")
    own = {row["name"]: row for row in found["scores"] if (row["role"], row["group"]) == ("policy", "benchmark")}
    everything, hard = own["Test-all"], own.get("Test-hard", {})
    return Scores(
        everything["ade"], everything["fde"], hard.get("ade"), hard.get("fde"), everything["meta_action_accuracy"]
    )


def _spread(values: tuple[float | None, ...], factor: float, decimals: int) -> str:
    """A mean of only the seeds that have a score would flatter."""
    known = [value * factor for value in values if value is not None]
    if len(known) < len(values):
        return "-"
    mean = f"{statistics.mean(known):.{decimals}f}"
    return f"{mean}±{statistics.stdev(known):.{decimals}f}" if len(known) > 1 else mean
