"""mine, report and the long-tail loop, on made-up episodes with tiny pictures."""

from benchmarks.commands.case import case
from benchmarks.harness.command import command, wildnav_model
from benchmarks.harness.corpus import make_corpus
from tests.dataset.made import MadeWalk, new_dataset, walk


@case(50_000, "episodes")
def mining(folder, episodes):
    (data, predictions), tail = make_corpus(folder, episodes), folder / "tail"
    mine = command("mine", data, predictions, "--out", tail)
    yield "`mine --no-clusters`", [*mine, "--no-clusters"]
    yield "`mine`", mine
    yield "`report`", command("report", data, "--predictions", predictions, "--tail", tail, "--out", folder / "report")


@case(9, "videos")
def ablation(folder, videos):
    """Of two minutes each. The corpus above has nothing to train on."""
    data, run = folder / "data", folder / "run"
    for number in range(videos):
        video = walk(f"{number:016x}", f"{number}.mp4", given_split=("train", "mine", "tail_test")[number % 3]).video
        made = MadeWalk(video, seconds=120, speed_mps=0.8 + 0.9 * number / videos)
        made.publish(new_dataset(data), {"episodes": {"block_s": 120}})
    wildnav_model("train", data, "--recipe", "blind", "--steps", 20, "--out", run)
    loop = command("longtail", data, run, "--steps", 20, "--seeds", 1, program="wildnav-flows")
    yield "`wildnav-flows longtail`, of `blind`", loop
