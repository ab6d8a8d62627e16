"""The training loop, with its logging and checkpoints."""

import contextlib
import math
import shutil
import time
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import torch
from accelerate import PartialState
from safetensors.torch import save
from torch.utils.tensorboard import SummaryWriter

from wildnav_format.errors import RunError
from wildnav_model.data.features import FeatureSource
from wildnav_model.data.loader import PAST, PAST_AND_FUTURE, Loader
from wildnav_model.data.sampler import SAMPLERS, Augmentation, SampleKey, Sampler
from wildnav_model.recipes.settings import TrainingSettings
from wildnav_model.run import Run, RunInfo, atomic_write
from wildnav_model.task import GoalKind
from wildnav_model.terminal import with_progress
from wildnav_model.training.engine import Engine, device_batch_size
from wildnav_model.training.mixture import Mixture

MAX_OVERFLOWS = 15
"""Consecutive overflows. Each halves fp16's loss scale, which starts at 2**16."""


SMOOTHING = 0.95
MAX_POINTS = 500
"""Points on a curve. Writing each step of a small network would take longer than the step."""


class TrainingLogger:
    """Logs losses and validation. Every rank has one, since all take part in validation, but only the first writes."""

    def __init__(self, run: Run, info: RunInfo, validate: Callable[[], float] | None, writes: bool) -> None:
        # Purging hides what a killed run logged after its checkpoint.
        self._writer = SummaryWriter(run.folder / "tensorboard", purge_step=info.steps + 1) if writes else None
        self._validate = validate
        validations = info.settings.training.validations
        self._validation_steps = {info.planned_steps * (index + 1) // validations for index in range(validations)}
        self._stride = max(info.planned_steps // MAX_POINTS, 1)
        self._loss: float | None = None
        self._ade_m: float | None = None
        self.skipped_steps = 0

    def record(self, step: int, losses: dict[str, float], lr_factor: float, is_finite: bool) -> None:
        self.skipped_steps += not is_finite
        values = {"train/rate_share": lr_factor, "train/skipped_steps": self.skipped_steps}
        if is_finite:
            values |= {f"train/{name}": value for name, value in losses.items()}
            self._loss = SMOOTHING * (self._loss or losses["loss"]) + (1 - SMOOTHING) * losses["loss"]
        if self._validate and step in self._validation_steps:
            values["val/ade_m"] = self._ade_m = self._validate()
        if self._writer and (step % self._stride == 0 or "val/ade_m" in values):
            for name, value in values.items():
                self._writer.add_scalar(name, value, step)

    def latest(self) -> str:
        parts = [("loss {:.3f}", self._loss), ("validation ADE {:.3f} m", self._ade_m)]
        return ", ".join(form.format(value) for form, value in parts if value is not None)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def run_steps(
    run: Run,
    info: RunInfo,
    mixture: Mixture,
    engine: Engine,
    features: FeatureSource,
    logger: TrainingLogger,
    ranks: PartialState,
) -> None:
    """Trains from the last checkpoint to the end."""
    settings, policy = info.settings.training, engine.policy
    if info.steps:
        engine.load(run.checkpoint(info.steps))
    steps = range(info.steps, info.planned_steps)
    offsets = PAST_AND_FUTURE if policy.needs_future_frames else PAST[-policy.latest_pictures :]
    loader = Loader(mixture.sets, info.task, features.frames, offsets, policy.uses_rationales, policy.uses_objects)
    sizes = [len(episodes) for episodes in mixture.sets]
    sampler = SAMPLERS[info.sampler_version](sizes, mixture.weights, settings.seed, settings.batch_size)
    keys = rank_keys(sampler, settings, info.task.goal, steps, ranks.process_index, ranks.num_processes)
    batches = map(features.to_device, loader.batches(keys, settings.loader_workers, sampler.chunk_size))
    saved_at, overflows = time.monotonic(), 0
    policy.train()
    for step in with_progress(steps, "Training", logger.latest):
        own = list(islice(batches, engine.batches_per_step))
        factor = lr_factor(step, info.planned_steps, settings.warmup_share)
        while True:
            _seed_dropout(settings.seed, step, ranks)
            losses, is_finite = engine.step(own, factor)
            overflows = 0 if is_finite else overflows + 1
            if overflows > (MAX_OVERFLOWS if engine.precision == torch.float16 else 0):
                raise RunError(_divergence(step + 1, engine.precision))
            # Gradients alone get another try at a lower loss scale, or finding it would use up a short fine-tuning.
            if is_finite or not math.isfinite(losses["loss"]):
                break
        logger.record(step + 1, losses, factor, is_finite)
        is_due = time.monotonic() - saved_at >= 60 * settings.checkpoint_minutes
        if step + 1 == info.planned_steps or _any_rank(is_due, engine):
            _checkpoint(run, info, step + 1, engine)
            saved_at = time.monotonic()


def lr_factor(step: int, steps: int, warmup_share: float) -> float:
    """The factor on the learning rate: a linear warm-up into a cosine."""
    return min((step + 1) / (warmup_share * steps + 1), 1) * (1 + math.cos(math.pi * step / steps)) / 2


def _seed_dropout(seed: int, step: int, ranks: PartialState) -> None:
    """Seeds dropout from the step, so that a checkpoint needs no random state."""
    own = int(np.random.SeedSequence([seed, step, ranks.process_index]).generate_state(1)[0])
    # Not torch.manual_seed: for each kind of GPU that is not in use, it stores a traceback.
    torch.default_generator.manual_seed(own)
    if ranks.device.type == "cuda":
        torch.cuda.manual_seed(own)


def rank_keys(
    sampler: Sampler, settings: TrainingSettings, goal: GoalKind, steps: range, rank: int, ranks: int
) -> Iterator[list[SampleKey]]:
    """Yields one rank's batches. It fills the same slots of the global batch at every step, as the sampler needs."""
    size = device_batch_size(settings, ranks)
    starts = range(steps.start * settings.batch_size, steps.stop * settings.batch_size, size)
    shares = settings.redrawn_goal_share if goal == "far" else 0, settings.near_goal_share
    for start in starts[rank::ranks]:
        yield [
            sampler[position]._replace(augmentation=Augmentation.at(settings.seed, position, settings.mirror, *shares))
            for position in range(start, start + size)
        ]


def _any_rank(is_true: bool, engine: Engine) -> bool:
    return bool(engine.accelerator.reduce(torch.tensor(float(is_true), device=engine.accelerator.device), "sum"))


def _checkpoint(run: Run, info: RunInfo, steps: int, engine: Engine) -> None:
    """Saves a checkpoint. run.json names it only once it is complete, and the previous one is kept until then."""
    finished, current = steps == info.planned_steps, run.checkpoint(steps)
    weights = engine.weights()
    if not all(value.isfinite().all() for value in weights.values()):
        raise RunError(_divergence(steps, engine.precision))
    if not finished:
        engine.save(current)
    if engine.accelerator.is_main_process:
        with atomic_write(run.weights_path) as part:
            part.write_bytes(save(weights))  # save_file makes a file that only its owner can read
        run.write_info(info.model_copy(update={"steps": steps, "finished": finished}))
        for old in set(run.checkpoints.glob("step-*")) - {current}:
            shutil.rmtree(old)
        with contextlib.suppress(OSError):
            run.checkpoints.rmdir()
    engine.accelerator.wait_for_everyone()


def _divergence(step: int, precision: torch.dtype) -> str:
    remedy = "auto as training.precision" if precision == torch.float16 else "a lower training.learning_rate"
    return (
        f"The loss or its gradients were not finite at step {step:,}. The last checkpoint is unharmed; "
        f"start a new run with {remedy} in --config."
    )
