"""The commands that make and keep a dataset."""

from benchmarks.commands.case import case
from benchmarks.harness.command import command
from benchmarks.harness.corpus import make_corpus


@case(6_000, "episodes")
def upkeep(folder, episodes):
    dataset, _ = make_corpus(folder, episodes, planted=False)
    yield "`remove`", command("remove", dataset, "walk-0.mp4", "--cache", folder / "cache")
