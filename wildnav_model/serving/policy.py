"""The Python API. Positions are metres on the ground, x forward and y left of the camera now, one second apart."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from wildnav_format.errors import RunError, UsageError
from wildnav_model.data.batch import Observations
from wildnav_model.policies.base import FrameEncoder, Plans
from wildnav_model.policies.formulas import FORMULAS, Formula
from wildnav_model.run import Run
from wildnav_model.serving.frames import Frame, check, each_frame, fitted
from wildnav_model.serving.inputs import InputError, check_paper_goal, checked_goal, checked_history, checked_platform
from wildnav_model.task import Task

if TYPE_CHECKING:
    from wildnav_model.serving.stream import Stream


@dataclass(frozen=True, slots=True)
class Plan:
    """What a policy does not say is None."""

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
        """From a run's folder or a baseline's name. By default on a GPU if any, and for the platform that it learnt."""
        folder, given = Path(policy).expanduser(), () if platform is None else (checked_platform(platform),)
        if folder.is_dir():
            run, chosen = Run(folder), _device(device)
            info, network, encoder = run.info(), run.policy_on(chosen), run.encoder()
            encoder = encoder and encoder.eval().to(chosen)
            return cls(folder.resolve().name, info.task, given or info.platforms, chosen, encoder, network.plan)
        if (name := str(policy)) not in FORMULAS:
            raise UsageError(f"'{name}' is not a run's folder or one of {', '.join(FORMULAS)}.")
        task, formula = Task(goal="far", meta_actions=()), partial(_by_formula, FORMULAS[name])
        return cls(name, task, given or ("walk",), torch.device("cpu"), None, formula)

    def plan(
        self, frames: Iterable[Frame], history: ArrayLike, goal: ArrayLike, *, platform: str | None = None
    ) -> Plan:
        """From five frames, the oldest first, the five positions at which they were taken, and the goal."""
        seen = self.observe(history, goal, platform)
        return self.decide(seen, each_frame(frames, self.encode))

    def stream(self, *, platform: str | None = None) -> "Stream":
        """For one robot, which adds frames as they come."""
        from wildnav_model.serving.stream import Stream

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
        """Checked, and still without pictures."""
        platform = self.platform(platform)
        past, target = checked_history(history, platform), checked_goal(goal)
        if self.task.goal == "paper":
            check_paper_goal(past, target, platform)
        return Observations(
            history=torch.from_numpy(past).float()[None],
            goal=torch.from_numpy(target).float()[None],
            platforms=[platform],
        )

    def picture(self, frame: Frame) -> np.ndarray | None:
        """At the encoder's size. None for a policy that sees no pictures."""
        if self._encoder is None:
            check(frame)
            return None
        return fitted(frame, self._encoder.size)

    def encode(self, frame: Frame) -> Tensor | None:
        """Each alone, so that its features do not depend on the frames that came with it."""
        picture = self.picture(frame)
        return self._encoder and self._encoder.encode(torch.from_numpy(picture).movedim(-1, 0)[None])[0]

    def decide(self, seen: Observations, features: Sequence[Tensor | None]) -> Plan:
        if self._encoder:
            seen = replace(seen, features=torch.stack(list(features))[None])
        with torch.no_grad():
            plans = self._network(seen.to(self.device))
        waypoints = plans.waypoints[0].cpu().numpy()
        if not np.isfinite(waypoints).all():
            raise RunError(f"{self.name} planned waypoints that are not finite. If fp16 overflowed, try the CPU.")
        return Plan(
            waypoints,
            None if plans.meta_action is None else self.task.meta_actions[int(plans.meta_action[0])],
            None if plans.arrived is None else bool(plans.arrived[0]),
            plans.rationales[0] if plans.rationales else None,
        )


def _by_formula(formula: Formula, seen: Observations) -> Plans:
    return Plans(formula(seen.history, seen.goal, "far"))


def _device(name: str | None) -> torch.device:
    from wildnav_model.ranks import check_gpus, gpu_fault

    if name is None or name == "auto":
        return torch.device("cuda" if check_gpus(None) else "cpu")
    try:
        device = torch.device(name)
        if device.type == "cuda" and torch.cuda.device_count() and (fault := gpu_fault(device)):
            raise UsageError(fault)
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError) as error:  # the latter from a torch built without that kind
        reason = str(error).splitlines()[0]
        raise UsageError(f"The device {name} cannot be used ({reason:.100}). Give auto, cpu, cuda or cuda:N.") from None
