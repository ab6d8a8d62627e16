"""Exports CityWalker or the blind network to ONNX, and verifies the files against torch."""

import json
import logging
import math
import os
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from onnxscript import opset18 as op
from torch import Tensor, nn

from wildnav_format.errors import RunError
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.data.batch import Observations
from wildnav_model.data.images import FrameEncoder
from wildnav_model.policies.base import MIN_STEP_M
from wildnav_model.run import Run
from wildnav_model.serving.policy import Policy

OUTPUTS = ("waypoints", "meta_action", "arrived")


OPSET = 18


ENCODER_FILE, PLANNER_FILE = "encoder.onnx", "planner.onnx"
IMAGE_SIZES = ((640, 360), (360, 640), (1280, 720), (640, 480), (160, 90))
BEARINGS_RAD = (0, 0.4, -1.5, np.pi)
PACES = (0, 0.5, 1.4)
"""In the platform's least steps."""
TOLERANCE_M = 0.01
_REMEDY = "Nothing was written. Upgrade torch, onnxscript and onnxruntime, or use `wildnav-model serve`."


class _EncoderGraph(nn.Module):
    """From a letterboxed image to (tokens, width). Letterboxing stays outside, since ONNX cannot round as OpenCV."""

    def __init__(self, encoder: FrameEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, picture: Tensor) -> dict[str, Tensor]:
        # The argument names the graph's input. Through float16, as FrameEncoder.encode gives them.
        return {"features": self.encoder(picture.permute(2, 0, 1)[None].float())[0].half().float()}


class _PlannerGraph(nn.Module):
    """The network with plain tensors in and out, as tracing needs: one episode, of one platform."""

    def __init__(self, network: nn.Module, platform: str) -> None:
        super().__init__()
        self.network, self.platform = network, platform

    def forward(self, history: Tensor, goal: Tensor, features: Tensor | None = None) -> dict[str, Tensor]:
        observations = Observations(
            history=torch.cat([history[:-1], torch.zeros_like(history[-1:])])[None],
            goal=goal[None],
            platforms=[self.platform],
            features=None if features is None else features[None],
        )
        plans = self.network.plan(observations)
        return {name: value[0] for name in OUTPUTS if (value := getattr(plans, name)) is not None}


def write_graphs(run: Run, folder: Path, platform: str | None) -> tuple[str, float]:
    """Writes the files. Returns the platform, and how far the files' plans lie from torch's."""
    policy = Policy.load(run.folder, platform=platform, device="cpu")
    platform = policy.platform(None)
    inputs = {"history": torch.zeros(HISTORY_STEPS, 2), "goal": torch.ones(2)}
    if encoder := run.encoder():
        image = torch.zeros(*encoder.size[::-1], 3, dtype=torch.uint8)
        encoded = _trace(_EncoderGraph(encoder), {"picture": image}, folder / ENCODER_FILE)
        inputs["features"] = torch.stack([encoded["features"]] * HISTORY_STEPS)
    _trace(_PlannerGraph(run.policy(), platform), inputs, folder / PLANNER_FILE)
    card = {"policy": policy.name, "platform": platform} | policy.task.model_dump()
    (folder / "policy.json").write_text(json.dumps(card, indent=2), "utf-8")
    return platform, _verify(policy, folder)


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


def _hypot(x: Any, y: Any) -> Any:
    return op.Sqrt(op.Add(op.Mul(x, x), op.Mul(y, y)))


def _atan2(y: Any, x: Any) -> Any:
    """The exporter's gives -pi for a point straight behind, where torch gives pi."""
    constants: list[Any] = [op.Constant(value_float=value) for value in (0.0, math.pi)]
    zero, pi = (op.CastLike(constant, x) for constant in constants)
    angle = op.Where(op.Equal(y, zero), zero, op.Atan(op.Abs(op.Div(y, x))))
    angle = op.Where(op.Less(x, zero), op.Sub(pi, angle), angle)
    return op.Where(op.Less(y, zero), op.Neg(angle), angle)


TRANSLATIONS = {torch.ops.aten.hypot.default: _hypot, torch.ops.aten.atan2.default: _atan2}
"""For the operators that the exporter lacks, or translates otherwise than torch computes them."""


def open_session(path: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Or one graph's idle threads take the cores from the other graph.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _verify(policy: Policy, folder: Path) -> float:
    """Returns the largest distance between ONNX's and torch's waypoints, and raises beyond the tolerance."""
    feed, features = {}, []
    if (folder / ENCODER_FILE).exists():
        encoder, images = open_session(folder / ENCODER_FILE), _test_images(policy)
        feed["features"] = np.stack([encoder.run(["features"], {"picture": image})[0] for image in images])
        features = [policy.encode(image) for image in images]
    planner, errors_m = open_session(folder / PLANNER_FILE), []
    for history, goal in _test_inputs(MIN_STEP_M[policy.platform(None)]):
        (waypoints,) = planner.run(["waypoints"], feed | {"history": history, "goal": goal})
        planned = policy.decide(policy.observe(history, goal, None), features).waypoints
        errors_m.append(np.linalg.norm(waypoints - planned, axis=1))
    if not (error_m := float(np.max(errors_m))) <= TOLERANCE_M:
        raise RunError(f"The ONNX graphs plan {error_m:.3g} m from torch. {_REMEDY}")
    return error_m


def _test_images(policy: Policy) -> list[Any]:
    random = np.random.default_rng(0)
    return [policy.preprocess(cv2.resize(random.integers(0, 256, (18, 32, 3), np.uint8), size)) for size in IMAGE_SIZES]


def _test_inputs(min_step_m: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Histories and goals, including those with undefined angles: standing, and being at the goal."""
    seconds, inputs = np.arange(1 - HISTORY_STEPS, 1), []
    for bearing in BEARINGS_RAD:
        history = min_step_m * np.stack([seconds, 0.05 * bearing * seconds**2], axis=1)
        goal = min_step_m * FUTURE_STEPS * np.array([np.cos(bearing), np.sin(bearing)])
        inputs += [(pace * history, share * goal) for pace in PACES for share in (0, 1.5)]
    return [(history.round(3).astype(np.float32), goal.round(3).astype(np.float32)) for history, goal in inputs]
