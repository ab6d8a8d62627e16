"""mine, report and the long-tail loop, on a made-up corpus with two planted patterns and tiny pictures."""

from benchmarks.commands.case import case
from benchmarks.harness.command import command, wildnav_model
from benchmarks.harness.corpus import make_corpus


@case(50_000, "episodes")
def mining(folder, episodes):
    (data, predictions), tail = make_corpus(folder, episodes), folder / "tail"
    mine = command("mine", data, predictions, "--out", tail)
    yield "`mine --no-clusters`", [*mine, "--no-clusters"]
    yield "`mine`", mine
    yield "`report`", command("report", data, "--predictions", predictions, "--tail", tail, "--out", folder / "report")


@case(3_000, "episodes")
def ablation(folder, episodes):
    data, run = make_corpus(folder, episodes)[0], folder / "run"
    wildnav_model("train", data, "--recipe", "blind", "--steps", 20, "--out", run)
    loop = command("longtail", data, run, "--steps", 20, "--seeds", 1, program="wildnav-flows")
    yield "`wildnav-flows longtail`, of `blind`", loop
