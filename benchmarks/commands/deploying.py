"""The command that exports a run. `python -m benchmarks.serving` times the server."""

import yaml

from benchmarks.commands.case import case
from benchmarks.harness.command import command, wildnav, wildnav_model


@case(1, "encoder layers")
def export(folder, layers):
    dataset, run, settings = folder / "dataset", folder / "run", folder / "settings.yaml"
    settings.write_text(yaml.safe_dump({"policy": {"vision_layers": layers}, "training": {"mirror": False}}))
    wildnav("simulate", "--dataset", "--out", dataset, "--minutes", 0.25, "--split", "train")
    options = "--recipe", "citywalker-small", "--steps", 1, "--config", settings, "--cache", folder / "cache"
    wildnav_model("train", dataset, *options, "--out", run)
    yield "`wildnav-model export`", command("export", run, "--out", folder / "onnx", program="wildnav-model")
