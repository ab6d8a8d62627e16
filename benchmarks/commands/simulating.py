"""simulate and rollout."""

from benchmarks.commands.case import case
from benchmarks.harness.command import command
from tests.policy_server import PolicyServer


@case(12, "s")
def videos(folder, seconds):
    yield "`simulate`", command("simulate", "--out", folder / "walks", "--minutes", seconds / 60)


@case(1, "min")
def dataset(folder, minutes):
    places = "--out", folder / "data", "--cache", folder / "cache"
    yield "`simulate --dataset`", command("simulate", "--dataset", *places, "--minutes", minutes)


@case(3, "streets")
def rollout(folder, streets):
    """The policy is a formula in this process, so the cost is the command's own. Most of its trials fail."""
    with PolicyServer() as server:
        yield "`rollout`, with videos", command("rollout", server.url, "--streets", streets, "--out", folder / "out")
