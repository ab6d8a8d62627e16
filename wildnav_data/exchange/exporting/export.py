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

from wildnav_data.exchange.exporting.trajectories import Layout, Totals, trajectories
from wildnav_data.io.output import OutputFolder
from wildnav_data.io.spreadsheet import csv_text
from wildnav_data.io.store import Store
from wildnav_data.pipeline.local import available_cores
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.schema import VideoRecord
from wildnav_format.snapshot import Snapshot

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
    format_name: str, snapshot: Snapshot, out: Path, splits: Collection[str], on_progress: Callable[[float], object]
) -> dict[str, Totals]:
    """Returns the totals by split. The folder gets everything or nothing, since a part would pass for the whole."""
    layout = cast(Layout, importlib.import_module(f"{__package__}.{format_name}"))
    home = out.expanduser().resolve()
    if not snapshot.folder.is_remote and home.is_relative_to(snapshot.folder.root):
        raise UsageError(f"{out} lies inside the dataset. Give another --out.")
    output = OutputFolder(Store.at(str(home)), ".exporting")
    output.check()
    records = [snapshot.videos[key] for key in dict.fromkeys(shard.video_id for shard in snapshot.shards(splits))]
    if not records:
        raise UsageError(f"The dataset has no episodes in {', '.join(splits)}. Its README.md lists its splits.")
    _refuse_unblurred(snapshot, records)
    snapshot.check_labels()

    with output.replacing() as folder:
        totals = _write_all(partial(_write_video, layout, snapshot, splits, folder, home), records, folder, on_progress)
        for name, section in layout.settings(totals, home).items():
            (folder / name).write_text(yaml.safe_dump(section, sort_keys=False, allow_unicode=True), "utf-8")
    return totals


def _refuse_unblurred(snapshot: Snapshot, records: list[VideoRecord]) -> None:
    """Refuses videos that a change to blurring has not reached, since an export could not tell them apart."""
    for record in records:
        if snapshot.description and snapshot.description.old_values(record).get("perceive.keep_faces"):
            raise UsageError(f"{record.source} still has its faces. Build or import it again, or remove it.")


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
    layout: Layout, snapshot: Snapshot, splits: Collection[str], folder: Path, home: Path, record: VideoRecord
) -> _Written:
    written = _Written([("sources.csv", csv_text([(record.video_id, record.source, record.license, record.url)]))])
    try:
        for one in trajectories(snapshot, record, splits):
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
