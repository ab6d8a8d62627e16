"""The cost of `wildnav report` in docs/report.md: python -m benchmarks.report FOLDER [--episodes N...] [--dataset D]

Each corpus is made and mined once, and kept in FOLDER/N, where benchmarks.longtail keeps it too. Its pictures are
tiny, so --dataset adds a dataset of your own, to show what real ones cost.
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.harness.command import command, wildnav
from benchmarks.harness.corpus import make_corpus
from benchmarks.longtail import measured
from tests.browser import chromium, watched_page
from tests.report.reports import drawn

VIEWS = ("overview", "episodes?action=straight_keep&object=person", "videos", "tail")


def opening_s(browser, address: str) -> float:
    """In a new window with nothing cached, until the pictures in sight have loaded."""
    with watched_page(browser) as watched:
        started = time.perf_counter()
        watched.page.goto(address)
        drawn(watched.page).evaluate(
            "Promise.all([...document.images].filter((one) => one.y < innerHeight).map((one) => one.decode()))"
        )
        assert not watched.errors, watched.errors
        return time.perf_counter() - started


def measure(name: str, *inputs: object) -> None:
    with tempfile.TemporaryDirectory() as folder:
        written = measured(command("report", *inputs, "--out", folder), {})
        size_mb = sum(path.stat().st_size for path in Path(folder).rglob("*.*")) / 1e6
        print(f"{name}: written in {written}; {size_mb:.0f} MB on disk", flush=True)
        with chromium() as browser:
            for view in VIEWS:
                seconds = opening_s(browser, f"{Path(folder, 'index.html').as_uri()}#/{view}")
                print(f"  {view.partition('?')[0]:<9} opens in {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, nargs="*", default=[50_000, 500_000], metavar="N")
    parser.add_argument("--dataset")
    given = parser.parse_args()
    for size in given.episodes:
        data, predictions, tail = (given.folder / str(size) / name for name in ("data", "predictions.parquet", "tail"))
        if not predictions.exists():
            make_corpus(data.parent, size)
        if not tail.exists():
            wildnav("mine", data, predictions, "--out", tail)
        measure(f"{size:,} episodes", data, "--predictions", predictions, "--tail", tail)
    if given.dataset:
        measure(given.dataset, given.dataset)
