"""How long a report takes to open: python -m benchmarks.report [--episodes N...] [--dataset D]

The made-up corpus has tiny images, so --dataset adds a dataset of your own, to show what real ones cost.
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.harness.command import wildnav
from benchmarks.harness.corpus import make_corpus
from tests.browser import chromium, watched_page
from tests.report.reports import drawn

VIEWS = ("overview", "episodes?action=straight_keep&object=person", "videos", "tail")


def opening_s(browser, address: str) -> float:
    """In a new window with nothing cached, until the images in sight have loaded."""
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
        cpu_s = wildnav("report", *inputs, "--out", folder)
        size_mb = sum(path.stat().st_size for path in Path(folder).rglob("*.*")) / 1e6
        print(f"{name}: written in {cpu_s:.1f} CPU-s; {size_mb:.0f} MB on disk", flush=True)
        with chromium() as browser:
            for view in VIEWS:
                seconds = opening_s(browser, f"{Path(folder, 'index.html').as_uri()}#/{view}")
                print(f"  {view.partition('?')[0]:<9} opens in {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, nargs="*", default=[50_000, 500_000], metavar="N")
    parser.add_argument("--dataset")
    args = parser.parse_args()
    for size in args.episodes:
        with tempfile.TemporaryDirectory() as scratch:
            (data, predictions), tail = make_corpus(Path(scratch), size), Path(scratch, "tail")
            wildnav("mine", data, predictions, "--out", tail)
            measure(f"{size:,} episodes", data, "--predictions", predictions, "--tail", tail)
    if args.dataset:
        measure(args.dataset, args.dataset)
