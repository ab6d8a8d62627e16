"""The Python API. Positions are metres on the ground, x forward and y left of the camera now, one second apart."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from wildnav_format.errors import RunError, UsageError
from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.data.batch import Observations
from wildnav_model.data.images import FrameEncoder
from wildnav_model.devices import check_gpus, gpu_problem
from wildnav_model.policies.base import Plans
from wildnav_model.policies.baselines import BASELINES, Baseline
from wildnav_model.run import Run
from wildnav_model.serving.inputs import (
    Frame,
    InputError,
    check_frame,
    check_paper_goal,
    checked_goal,
    checked_history,
    checked_platform,
    each_frame,
    fitted,
    numbers,
)
from wildnav_model.task import Task

OFFSETS_S = np.arange(1.0 - HISTORY_STEPS, 1)
MEMORY_S = HISTORY_STEPS
MIN_SPACING_S = 0.015
"""Of the frames that are kept: all of them up to 60 Hz, and no more than 335 at any rate."""
REUSE_S = 0.06
"""A frame that is already encoded and this near a wanted moment is taken rather than a nearer one."""
WARM_S = 0.5
MIN_PACE_S = 0.2
"""A pace taken over less time would be mostly the odometry's noise."""
MAX_TIME_S = 1e11
"""No clock in seconds is past this, and Unix time in any smaller unit is."""


@dataclass(frozen=True, slots=True)
class Plan:
    """A policy's output. What it does not predict is None."""

    waypoints: np.ndarray
    """(5, 2) float32: where to be in 1 to 5 s."""
    meta_action: str | None
    arrived: bool | None
    rationale: str | None


@dataclass(frozen=True, slots=True, repr=False)
class Policy:
    """A trained run or a baseline, ready to plan. It keeps no state, so threads can share it."""

    name: str
    task: Task
    platforms: tuple[str, ...]
    """What it may be steering. Where there is more than one, each plan must be told."""
    device: torch.device
    _encoder: FrameEncoder | None
    _network: Callable[[Observations], Plans]

    @classmethod
    def load(cls, policy: str | os.PathLike[str], *, platform: str | None = None, device: str | None = None) -> Self:
        """Loads a run's folder or a named baseline: by default on a GPU if any, for the platform that it learnt."""
        folder, given = Path(policy).expanduser(), () if platform is None else (checked_platform(platform),)
        if folder.is_dir():
            run, chosen = Run(folder), _device(device)
            info, network, encoder = run.info(), run.policy_on(chosen), run.encoder()
            encoder = encoder and encoder.eval().to(chosen)
            return cls(folder.resolve().name, info.task, given or info.platforms, chosen, encoder, network.plan)
        if (name := str(policy)) not in BASELINES:
            raise UsageError(f"'{name}' is not a run's folder or one of {', '.join(BASELINES)}.")
        task, baseline = Task(goal="far", meta_actions=()), partial(_plan_baseline, BASELINES[name])
        return cls(name, task, given or ("walk",), torch.device("cpu"), None, baseline)

    def plan(
        self, frames: Iterable[Frame], history: ArrayLike, goal: ArrayLike, *, platform: str | None = None
    ) -> Plan:
        """Plans from five frames, the oldest first, the five positions at which they were taken, and the goal."""
        observations = self.observe(history, goal, platform)
        return self.decide(observations, each_frame(frames, self.encode))

    def stream(self, *, platform: str | None = None) -> "Stream":
        """Starts a stream for one robot, which adds frames as they come."""
        return Stream(self, self.platform(platform))

    def __repr__(self) -> str:
        return f"<Policy {self.name} for {' or '.join(self.platforms)} on {self.device}>"

    # The steps of `plan`, for those who keep encoded frames: the stream and the server.

    def platform(self, given: str | None) -> str:
        if given is None and len(self.platforms) > 1:
            raise InputError(
                f"{self.name} learnt {' and '.join(self.platforms)}, and plans differently for each. Say which it is "
                "steering, with `platform` or --platform."
            )
        return self.platforms[0] if given is None else checked_platform(given)

    def observe(self, history: ArrayLike, goal: ArrayLike, platform: str | None) -> Observations:
        """Validates the positions, and returns observations without features."""
        platform = self.platform(platform)
        past, target = checked_history(history, platform), checked_goal(goal)
        if self.task.goal == "paper":
            check_paper_goal(past, target, platform)
        return Observations(
            history=torch.from_numpy(past).float()[None],
            goal=torch.from_numpy(target).float()[None],
            platforms=[platform],
        )

    def preprocess(self, frame: Frame) -> np.ndarray | None:
        """Letterboxes a frame to the encoder's size. None for a policy that uses no images."""
        if self._encoder is None:
            check_frame(frame)
            return None
        return fitted(frame, self._encoder.size)

    def encode(self, frame: Frame) -> Tensor | None:
        """Encodes one frame alone, so that its features do not depend on the frames that came with it."""
        image = self.preprocess(frame)
        return self._encoder and self._encoder.encode(torch.from_numpy(image).movedim(-1, 0)[None])[0]

    def decide(self, observations: Observations, features: Sequence[Tensor | None]) -> Plan:
        if self._encoder:
            observations = replace(observations, features=torch.stack(list(features))[None])
        with torch.no_grad():
            plans = self._network(observations.to(self.device))
        waypoints = plans.waypoints[0].cpu().numpy()
        if not np.isfinite(waypoints).all():
            raise RunError(f"{self.name} planned waypoints that are not finite. If fp16 overflowed, try the CPU.")
        return Plan(
            waypoints,
            None if plans.meta_action is None else self.task.meta_actions[int(plans.meta_action[0])],
            None if plans.arrived is None else bool(plans.arrived[0]),
            plans.rationales[0] if plans.rationales else None,
        )


def _plan_baseline(baseline: Baseline, observations: Observations) -> Plans:
    return Plans(baseline(observations.history, observations.goal, "far"))


def _device(name: str | None) -> torch.device:
    if name is None or name == "auto":
        return torch.device("cuda" if check_gpus(None) else "cpu")
    try:
        device = torch.device(name)
        if device.type == "cuda" and torch.cuda.device_count() and (problem := gpu_problem(device)):
            raise UsageError(problem)
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError) as error:  # the latter from a torch built without that kind
        reason = str(error).splitlines()[0]
        raise UsageError(f"The device {name} cannot be used ({reason:.100}). Give auto, cpu, cuda or cuda:N.") from None


@dataclass(slots=True)
class _StreamFrame:
    t_s: float
    position: complex
    """x + iy in the odometry's axes."""
    yaw_rad: float
    image: np.ndarray | None
    """Until it is encoded."""
    features: Tensor | None = None


class Stream:
    """Plans from a camera that runs at any rate, encoding no frame twice. One thread may add while another plans."""

    def __init__(self, policy: Policy, platform: str) -> None:
        self._policy, self._platform = policy, platform
        self._entries: deque[_StreamFrame] = deque()
        self._adding, self._planning = threading.Lock(), threading.Lock()

    def add(self, frame: Frame, t_s: float, pose: ArrayLike) -> None:
        """`pose` is the camera's x, y and yaw in the odometry's fixed axes: metres, and radians counter-clockwise."""
        t_s = float(numbers(t_s, (), "t_s", "a time in seconds"))
        if abs(t_s) > MAX_TIME_S:
            raise InputError(f"t_s is {t_s:g}, which looks like a smaller unit. Give seconds.")
        x, y, yaw_rad = numbers(pose, (3,), "pose", "[x, y, yaw] in metres and radians")
        entry = _StreamFrame(t_s, complex(x, y), yaw_rad, self._policy.preprocess(frame))
        with self._adding:
            kept = self._entries
            if kept and t_s <= kept[-1].t_s:
                raise InputError(
                    f"t_s is {t_s}, but the frame before had {kept[-1].t_s}. Add frames in order, and start a new "
                    "stream when the clock or the odometry is reset."
                )
            if len(kept) > 1 and kept[-1].t_s - kept[-2].t_s < MIN_SPACING_S:
                kept.pop()
            kept.append(entry)
            while kept[0].t_s < t_s - MEMORY_S:
                kept.popleft()

    def plan(self, *, goal_odom: ArrayLike) -> Plan:
        """The goal is in the odometry's axes. The waypoints are in the camera's, at the newest frame."""
        goal = complex(*numbers(goal_odom, (2,), "goal_odom", "one position [x, y] in metres"))
        if not (entries := self._kept()):
            raise InputError("The stream has no frame yet. Add one first.")
        now = entries[-1]
        points = (np.append(_positions(entries), goal) - now.position) * np.exp(-1j * now.yaw_rad)
        *history, ahead = np.stack([points.real, points.imag], axis=1)
        observations = self._policy.observe(history, ahead, self._platform)
        with self._planning:
            shown = [*(_nearest(entries, now.t_s + offset) for offset in OFFSETS_S[:-1]), now]
            for entry in shown:
                if entry.image is not None:
                    entry.features, entry.image = self._policy.encode(entry.image), None
            return self._policy.decide(observations, [entry.features for entry in shown])

    @property
    def is_warm(self) -> bool:
        """Whether each of the five seconds has a frame. If not, a plan rests on a past that is partly filled in."""
        times = np.array([entry.t_s for entry in self._kept()])
        return len(times) > 0 and all(np.abs(times - wanted).min() <= WARM_S for wanted in times[-1] + OFFSETS_S)

    def _kept(self) -> list[_StreamFrame]:
        with self._adding:
            return list(self._entries)


def _positions(entries: list[_StreamFrame]) -> np.ndarray:
    """Interpolates the five past positions. Before the first pose, it extrapolates at the initial velocity."""
    times, positions = np.array([entry.t_s for entry in entries]), np.array([entry.position for entry in entries])
    times -= times[-1]
    span_s = min(-times[0], 1)
    velocity = (np.interp(times[0] + span_s, times, positions) - positions[0]) / max(span_s, MIN_PACE_S)
    return np.interp(OFFSETS_S, times, positions) + velocity * np.minimum(OFFSETS_S - times[0], 0)


def _nearest(entries: list[_StreamFrame], t_s: float) -> _StreamFrame:
    encoded = [entry for entry in entries if entry.image is None and abs(entry.t_s - t_s) <= REUSE_S]
    return min(encoded or entries, key=lambda entry: abs(entry.t_s - t_s))
