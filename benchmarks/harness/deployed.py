"""A dataset's episodes, planned in each of the ways in which a policy is deployed."""

import contextlib
import io
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from examples.fitting import fitted
from wildnav_model.serving.onnx_export import ENCODER_FILE, PLANNER_FILE, open_session
from wildnav_sim.policy_client import PolicyClient


@dataclass(frozen=True)
class Episode:
    row: dict
    frames: list[dict]
    """Five rows of the frames table."""
    evaluated: dict
    """Its row of eval's predictions."""

    @property
    def jpegs(self) -> list[bytes]:
        return [frame["image"]["bytes"] for frame in self.frames]

    def miss_m(self, waypoints: np.ndarray) -> float:
        return float(np.linalg.norm(waypoints - np.array(self.evaluated["waypoints"]), axis=1).max())


def read_episodes(dataset: Path, predictions: Path) -> list[Episode]:
    """Those that were evaluated, video by video."""
    evaluated = {row["episode_id"]: row for row in pq.read_table(predictions).to_pylist()}

    @cache
    def frames_of(name: str) -> dict[int, dict]:
        return {row["t"]: row for row in pq.read_table(dataset / "frames" / name).to_pylist()}

    columns = ["episode_id", "video_id", "t", "history", "goal", "platform"]
    return [
        Episode(row, [frames_of(path.name)[row["t"] + ago] for ago in range(-4, 1)], evaluated[row["episode_id"]])
        for path in sorted((dataset / "episodes").glob("*/*.parquet"))
        for row in pq.read_table(path, columns=columns).to_pylist()
        if row["episode_id"] in evaluated
    ]


def by_api(policy, episodes: list[Episode]) -> Iterator:
    return (policy.plan(e.jpegs, e.row["history"], e.row["goal"], platform=e.row["platform"]) for e in episodes)


def by_stream(policy, episodes: list[Episode]) -> Iterator:
    """From the frames' own poses, as odometry would give them, and not from the episodes' histories."""
    newest = None
    for episode in episodes:
        if episode.frames[-2] is not newest:
            stream, unseen = policy.stream(platform=episode.row["platform"]), episode.frames
        else:
            unseen = episode.frames[-1:]
        for newest in unseen:
            stream.add(newest["image"]["bytes"], newest["t"], (newest["x"], newest["y"], newest["yaw"]))
        goal = complex(newest["x"], newest["y"]) + complex(*episode.row["goal"]) * np.exp(1j * newest["yaw"])
        yield stream.plan(goal_odom=(goal.real, goal.imag))


def by_server(url: str, episodes: list[Episode]) -> Iterator:
    with PolicyClient(url) as client:
        for episode in episodes:
            yield client.plan(episode.jpegs, episode.row["history"], episode.row["goal"], episode.row["platform"])


class Graphs:
    """An exported folder. It encodes each frame once."""

    def __init__(self, folder: Path) -> None:
        self._encoder, self._planner = open_session(folder / ENCODER_FILE), open_session(folder / PLANNER_FILE)
        self._features = lru_cache(64)(self._encode)

    def plan(self, jpegs: list[bytes], history, goal) -> dict[str, np.ndarray]:
        features = np.stack([self._features(jpeg) for jpeg in jpegs])
        said = self._planner.run(None, {"features": features, "history": np.float32(history), "goal": np.float32(goal)})
        return {output.name: value for output, value in zip(self._planner.get_outputs(), said, strict=True)}

    def _encode(self, jpeg: bytes) -> np.ndarray:
        image = fitted(np.asarray(Image.open(io.BytesIO(jpeg))), *self._encoder.get_inputs()[0].shape[:2])
        return self._encoder.run(["features"], {"picture": image})[0]


@contextlib.contextmanager
def served(policy: object, *options: str) -> Iterator[tuple[str, subprocess.Popen]]:
    """Its URL and process. It is stopped as Ctrl-C stops it."""
    command = [sys.executable, "-m", "wildnav_model", "serve", str(policy), "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0], process
        finally:
            process.send_signal(signal.SIGINT)
