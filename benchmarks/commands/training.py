"""Training and scoring. The network is `blind`, so the cost is that of the loop, the loader and the scores."""

import json
from functools import partial

import pyarrow.parquet as pq

from benchmarks.commands.case import case
from benchmarks.harness.command import command
from benchmarks.harness.corpus import make_corpus

model = partial(command, program="wildnav-model")


@case(6_000, "episodes")
def policies(folder, episodes):
    dataset, predictions = make_corpus(folder, episodes, planted=False)
    ids, settings, theirs = folder / "ids.txt", folder / "one-epoch.yaml", folder / "theirs.jsonl"
    listed = pq.read_table(dataset / "episodes" / "mine", columns=["episode_id"])["episode_id"]
    ids.write_text("\n".join(listed.to_pylist()), "utf-8")
    settings.write_text("training: {epochs: 1, least_steps: 1}", "utf-8")
    rows = pq.read_table(predictions, columns=["episode_id", "waypoints"]).to_pylist()
    theirs.write_text("\n".join(map(json.dumps, rows)), "utf-8")
    options = "--recipe", "blind", "--episodes", ids, "--config", settings, "--out", folder / "run"
    yield "`wildnav-model train`, an epoch of `blind`", model("train", dataset, *options)
    for name, policy in {"that run": folder / "run", "a formula": "arc-to-goal", "JSON lines": theirs}.items():
        options = "--split", "all", "--out", folder / "scored.parquet"
        yield f"`wildnav-model eval`, {name}", model("eval", policy, dataset, *options)
