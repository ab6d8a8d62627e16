"""wildnav demo."""

from pathlib import Path

from wildnav_data.builder.options import BuildOptions
from wildnav_data.cli.build import run_build
from wildnav_data.cli.report import run_report
from wildnav_data.cli.simulate import render
from wildnav_data.cli.terminal import say
from wildnav_data.cli.upkeep import run_verify
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.report.folder import report_folder
from wildnav_data.video.sources import find_sources
from wildnav_format.errors import UsageError

DEMO_MINUTES, DEMO_SEED = 1, 0


def run_demo(out: Path, detect: bool, sample_size: int) -> int:
    manifest, location, report = out / "walk" / "manifest.csv", out / "dataset", out / "report"
    # Other people's files in either folder are refused now, and not after minutes of work.
    dataset, walks = Dataset.open_or_new(str(location)), find_sources([str(manifest)]) if manifest.is_file() else []
    if {record.source for record in dataset.records().values()} - {walk.name for walk in walks}:
        raise UsageError(f"{location} holds other videos, whose settings the demo would change. Give another --out.")
    report_folder(report).check()
    if not walks or not all(walk.path.is_file() for walk in walks):
        say(f"Rendering a walk of {DEMO_MINUTES} min")
        render(manifest.parent, DEMO_MINUTES, DEMO_SEED)
    given = BuildOptions((str(manifest),), str(location), detect=detect, keep_faces=not detect, reprocess=True)
    if status := run_build(given) or run_verify(str(location)):
        return status
    episodes = (location / "episodes").as_posix()
    say(f"\nThe walk and its true poses: {manifest.parent}\nThe dataset: {location}")
    say("\nTry this in Python:\n  import pyarrow.parquet as pq")
    say(f"  pq.read_table({episodes!r}).group_by('meta_action').aggregate([('t', 'count')])\n")
    return run_report(str(location), str(report), [], None, sample_size)
