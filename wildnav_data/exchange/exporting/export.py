"""Writes a dataset in another project's layout, with the tables that lead back to our episodes and sources."""

import importlib
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import cast

import pyarrow as pa
import yaml
from PIL import UnidentifiedImageError

from wildnav_data.dataset.layout import Dataset
from wildnav_data.dataset.reading import Snapshot
from wildnav_data.exchange.exporting.trajectories import Layout, Totals, trajectories
from wildnav_data.io.output import OutputFolder
from wildnav_data.io.spreadsheet import csv_text
from wildnav_data.io.store import Store
from wildnav_data.pipeline.scheduling.local import available_cores
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.schema import VideoRecord

HEADERS = {
    "episodes.csv": ("episode_id", "split", "trajectory", "index"),
    "sources.csv": ("video_id", "source", "license", "url"),
}


@dataclass(slots=True)
class _Written:
    """Of one video."""

    texts: list[tuple[str, str]] = field(default_factory=list)
    totals: list[tuple[str, Totals]] = field(default_factory=list)


def export(
    format_name: str, dataset: Dataset, out: Path, splits: Collection[str], on_progress: Callable[[float], object]
) -> dict[str, Totals]:
    """By split. The folder gets all of it or nothing, since a part would pass for the whole."""
    layout = cast(Layout, importlib.import_module(f"{__package__}.{format_name}"))
    home = out.expanduser().resolve()
    if not dataset.store.is_remote and home.is_relative_to(dataset.store.root):
        raise UsageError(f"{out} lies inside the dataset. Give another --out.")
    output = OutputFolder(Store.at(str(home)), ".exporting")
    output.check()
    published = Snapshot.take(dataset).videos.values()
    records = [record for record in published if record.episodes_by_split.keys() & splits]
    if not records:
        raise UsageError(f"The dataset has no episodes in {', '.join(splits)}. Its README.md lists its splits.")
    _refuse_left_behind(dataset, records)

    with output.replacing() as folder:
        totals = _write_all(partial(_write_video, layout, dataset, splits, folder, home), records, folder, on_progress)
        for name, section in layout.settings(totals, home).items():
            (folder / name).write_text(yaml.safe_dump(section, sort_keys=False, allow_unicode=True), "utf-8")
    return totals


def _refuse_left_behind(dataset: Dataset, records: list[VideoRecord]) -> None:
    """Videos that a change of the dataset's blurring or labels has not reached. An export could not tell them apart."""
    description = dataset.description()
    for record in records:
        old = description.old_values(record) if description else {}
        if old.get("perceive.keep_faces"):
            raise UsageError(f"{record.source} still has its faces. Build or import it again, or remove it.")
        if any(name.startswith(("episodes.", "label_rules_version")) for name in old):
            raise UsageError(
                f"{record.source} still has old goals, splits or labels. `wildnav build --out DATASET` relabels it."
            )


def _write_all(
    write: Callable[[VideoRecord], _Written],
    records: list[VideoRecord],
    folder: Path,
    on_progress: Callable[[float], object],
) -> dict[str, Totals]:
    totals: dict[str, Totals] = defaultdict(Totals)
    for name, header in HEADERS.items():
        _append(folder / name, csv_text([header]))
    at_once = 4 * available_cores()
    # Threads suffice: reading Parquet and writing files both let go of the interpreter.
    with ThreadPoolExecutor(available_cores()) as threads:
        for start in range(0, len(records), at_once):
            for done, written in enumerate(threads.map(write, records[start : start + at_once]), start + 1):
                for name, text in written.texts:
                    _append(folder / name, text)
                for split, part in written.totals:
                    totals[split] += part
                on_progress(done / len(records))
    return dict(totals)


def _write_video(
    layout: Layout, dataset: Dataset, splits: Collection[str], folder: Path, home: Path, record: VideoRecord
) -> _Written:
    written = _Written([("sources.csv", csv_text([(record.video_id, record.source, record.license, record.url)]))])
    try:
        for one in trajectories(dataset, record, splits):
            places = ((row["episode_id"], one.split, one.name, row["t"] - one.start_s) for row in one.episodes)
            written.texts += [*layout.write(one, folder, home).items(), ("episodes.csv", csv_text(places))]
            steps = len(one.positions) - 1
            written.totals.append((one.split, Totals(1, len(one.episodes), steps, steps * one.mean_step_m)))
    except (pa.ArrowInvalid, UnidentifiedImageError) as error:
        raise SourceError(f"{record.source} cannot be exported ({error}). Run `wildnav verify`.") from None
    return written


def _append(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8", newline="") as file:
        file.write(text)
