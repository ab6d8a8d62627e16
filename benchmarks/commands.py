"""Times commands on an input of the usual size and on a larger one: python -m benchmarks.commands [NAME...]"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from benchmarks.harness.cases import CASES, Case
from benchmarks.harness.command import children_cpu_s

HEADER = "| Command | Input | Seconds | CPU-s | Peak MB | Ratios: time, CPU, memory |\n|---|---|---|---|---|---|"


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    """Of the command and its workers together, sampled."""


def measure(command: list[str]) -> Cost:
    start_s, start_cpu_s, peak_mb = time.monotonic(), children_cpu_s(), 0.0
    with tempfile.TemporaryFile() as output, psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT) as driver:
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):
                processes = [driver, *driver.children(recursive=True)]
                peak_mb = max(peak_mb, sum(process.memory_info().rss for process in processes) / 1e6)
            # Listing the processes costs CPU, so a long command is looked at less often.
            with contextlib.suppress(psutil.TimeoutExpired):
                driver.wait(min(0.01 + (time.monotonic() - start_s) / 50, 1))
        if driver.returncode:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read().decode(errors='replace')}")
    return Cost(time.monotonic() - start_s, children_cpu_s() - start_cpu_s, peak_mb)


def costs(case: Case, size: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WILDNAV_CACHE"] = f"{folder}/cache"  # or an earlier run would have done the work
        return {title: measure(command) for title, command in case.steps(Path(folder), size)}


def rows(case: Case, times: int) -> Iterator[str]:
    sizes = [case.usual, case.usual * times] if case.grows else [case.usual]
    runs = [costs(case, size) for size in sizes]
    for title in runs[0]:
        columns = list(zip(*(run[title] for run in runs), strict=True))
        cells = [f"{_series(sizes, ',')} {case.unit}", *map(_series, columns, (".1f", ".1f", ".0f"))]
        ratios = [f"{column[1] / column[0]:.1f}" if column[0] else "-" for column in columns if case.grows]
        yield f"| {title} | {' | '.join(cells)} | {', '.join(ratios)} |"


def _series(values: Iterable[float], form: str) -> str:
    return " → ".join(format(value, form) for value in values)


def find_cases(name: str) -> list[Case]:
    if cases := [case for key, case in CASES.items() if name in (key, key.partition(".")[0])]:
        return cases
    raise click.UsageError(f"There is no {name}. Choose a case or its group from: {', '.join(CASES)}.")


@click.command()
@click.argument("names", nargs=-1, metavar="[GROUP|GROUP.CASE]...")
@click.option("--times", default=10, type=click.IntRange(1), show_default=True, help="The size of the larger input.")
@click.option("--warm-up/--no-warm-up", default=True, help="Run each case once untimed, since a first run compiles.")
def main(names: tuple[str, ...], times: int, warm_up: bool) -> None:
    """Run the cases of harness/cases.py: all, or those named."""
    cases = [case for name in names for case in find_cases(name)] or list(CASES.values())
    print(HEADER)
    for case in cases:
        if warm_up:
            costs(case, case.usual)
        for row in rows(case, times):
            print(row, flush=True)


if __name__ == "__main__":
    main()
