"""simulate."""

from benchmarks.commands.case import case
from benchmarks.harness.command import command


@case(12, "s")
def videos(folder, seconds):
    yield "`simulate`", command("simulate", "--out", folder / "walks", "--minutes", seconds / 60)


@case(1, "min")
def dataset(folder, minutes):
    places = "--out", folder / "data", "--cache", folder / "cache"
    yield "`simulate --dataset`", command("simulate", "--dataset", *places, "--minutes", minutes)
