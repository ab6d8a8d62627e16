"""Exports for SocialNav: one JSON line per episode, with the keys of its training loaders and of its evaluation."""

import json
import math
from pathlib import Path

import numpy as np

from wildnav_data.exchange.exporting.trajectories import Totals, Trajectory
from wildnav_format.schema import Row
from wildnav_format.vocabulary import HISTORY_STEPS

PROMPT = (
    "These are your last five views, a second apart. You were at <input_pos1><input_pos2><input_pos3><input_pos4>"
    "<input_pos5>, and your goal is <input_target>. Plan your next five positions."
)
CATEGORIES = ("crowd", "close_person", "turn", "detour", "crossing")
"""Our scenarios in the order of its flags, the last of which is for none of them."""
MIN_STEP_M = 0.01


def write(trajectory: Trajectory, folder: Path, home: Path) -> dict[str, str]:
    (folder / "images" / trajectory.name).mkdir(parents=True)
    for index, jpeg in enumerate(trajectory.jpegs):
        (folder / _image_path(trajectory, index)).write_bytes(jpeg)
    step_m = max(trajectory.mean_step_m, MIN_STEP_M)
    lines = (json.dumps(_sample(trajectory, episode, step_m, home)) + "\n" for episode in trajectory.episodes)
    return {f"{trajectory.split}.jsonl": "".join(lines)}


def settings(totals: dict[str, Totals], home: Path) -> dict[str, dict]:
    return {}


def _image_path(trajectory: Trajectory, index: int) -> str:
    return f"images/{trajectory.name}/{index}.jpg"


def _sample(trajectory: Trajectory, episode: Row, step_m: float, home: Path) -> Row:
    def in_steps(points: list[list[float]]) -> list[list[float]]:
        """Converts metres to (right, forward) in mean steps."""
        return [[round(-left / step_m, 5), round(forward / step_m, 5)] for forward, left in points]

    now = episode["t"] - trajectory.start_s
    images = [_image_path(trajectory, index) for index in range(now - HISTORY_STEPS + 1, now + 1)]
    flags = [int(name in episode["scenarios"]) for name in CATEGORIES]
    labels = {
        "input_waypoints": in_steps([*episode["history"], episode["goal"]]),
        "gt_waypoints": in_steps(episode["future"]),
        "step_scale": step_m,
        "arrive": [int(episode["arrived"])],
        "categories": [*flags, int(not any(flags))],
    }
    (x, y), cos, sin = trajectory.positions[now], math.cos(trajectory.yaw[now]), math.sin(trajectory.yaw[now])
    world_from_body = np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, 0], [0, 0, 0, 1]])
    # The answer is empty, as in its evaluation: its action head reads the answer, and a rationale tells the plan.
    return {
        "id": episode["episode_id"],
        "image": images,
        "conversations": [{"from": "human", "value": "<image>" * len(images) + PROMPT}, {"from": "gpt", "value": ""}],
        "metadata": labels | {"input_rotation_matrix": world_from_body.round(6).tolist()},
        "images": [str(home / image) for image in images],
        "messages": [{"role": "user", "content": PROMPT}, {"role": "assistant", "content": "", **labels}],
    }
