"""Comparing ONNX files with the policy that they came from."""

import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from wildnav_format.errors import RunError
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.policies.steps import MIN_STEP_M
from wildnav_model.serving.policy import Policy

ENCODER_FILE, PLANNER_FILE = "encoder.onnx", "planner.onnx"
PICTURE_SIZES = ((640, 360), (360, 640), (1280, 720), (640, 480), (160, 90))
BEARINGS_RAD = (0, 0.4, -1.5, np.pi)
PACES = (0, 0.5, 1.4)
"""In the platform's least steps."""
TOLERANCE_M = 0.01
_REMEDY = "Nothing was written. Upgrade torch, onnxscript and onnxruntime, or use `wildnav-model serve`."


def open_session(path: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Or one graph's idle threads take the cores from the other graph.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def checked_miss_m(policy: Policy, folder: Path) -> float:
    """The largest distance between their waypoints. More than the tolerance is an error."""
    given, features = {}, []
    if (folder / ENCODER_FILE).exists():
        encoder, pictures = open_session(folder / ENCODER_FILE), _pictures(policy)
        given["features"] = np.stack([encoder.run(["features"], {"picture": picture})[0] for picture in pictures])
        features = [policy.encode(picture) for picture in pictures]
    planner, misses_m = open_session(folder / PLANNER_FILE), []
    for history, goal in _situations(MIN_STEP_M[policy.platform(None)]):
        (waypoints,) = planner.run(["waypoints"], given | {"history": history, "goal": goal})
        planned = policy.decide(policy.observe(history, goal, None), features).waypoints
        misses_m.append(np.linalg.norm(waypoints - planned, axis=1))
    if not (miss_m := float(np.max(misses_m))) <= TOLERANCE_M:
        raise RunError(f"The ONNX graphs plan {miss_m:.3g} m from torch. {_REMEDY}")
    return miss_m


def _pictures(policy: Policy) -> list[Any]:
    random = np.random.default_rng(0)
    return [policy.picture(cv2.resize(random.integers(0, 256, (18, 32, 3), np.uint8), size)) for size in PICTURE_SIZES]


def _situations(least_step_m: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """With those in which angles are undefined: standing, and being at the goal."""
    seconds, situations = np.arange(1 - HISTORY_STEPS, 1), []
    for bearing in BEARINGS_RAD:
        history = least_step_m * np.stack([seconds, 0.05 * bearing * seconds**2], axis=1)
        goal = least_step_m * FUTURE_STEPS * np.array([np.cos(bearing), np.sin(bearing)])
        situations += [(pace * history, share * goal) for pace in PACES for share in (0, 1.5)]
    return [(history.round(3).astype(np.float32), goal.round(3).astype(np.float32)) for history, goal in situations]
