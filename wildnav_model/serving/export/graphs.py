"""CityWalker, or the blind network, as ONNX files."""

import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.run import Run
from wildnav_model.serving.export.agreement import ENCODER_FILE, PLANNER_FILE, checked_miss_m
from wildnav_model.serving.export.modules import Encoding, Planning
from wildnav_model.serving.export.operators import OPSET, TRANSLATIONS
from wildnav_model.serving.policy import Policy


def write_graphs(run: Run, folder: Path, platform: str | None) -> tuple[str, float]:
    """Returns the platform, and how far the files' plans lie from torch's."""
    policy = Policy.load(run.folder, platform=platform, device="cpu")
    platform = policy.platform(None)
    inputs = {"history": torch.zeros(HISTORY_STEPS, 2), "goal": torch.ones(2)}
    if encoder := run.encoder():
        picture = torch.zeros(*encoder.size[::-1], 3, dtype=torch.uint8)
        encoded = _trace(Encoding(encoder), {"picture": picture}, folder / ENCODER_FILE)
        inputs["features"] = torch.stack([encoded["features"]] * HISTORY_STEPS)
    _trace(Planning(run.policy(), platform), inputs, folder / PLANNER_FILE)
    card = {"policy": policy.name, "platform": platform} | policy.task.model_dump()
    (folder / "policy.json").write_text(json.dumps(card, indent=2), "utf-8")
    return platform, checked_miss_m(policy, folder)


@torch.no_grad()
def _trace(module: nn.Module, inputs: dict[str, Tensor], path: Path) -> dict[str, Tensor]:
    """Returns the module's outputs for these inputs."""
    outputs = module.eval()(**inputs)
    # The exporter remarks on its own internals. What counts is the comparison with torch.
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            kwargs=inputs,
            output_names=list(outputs),
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            verbose=False,
        )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(path)
    return outputs
