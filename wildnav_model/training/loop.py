"""The training loop."""

import contextlib
import math
import shutil
import time
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from accelerate import PartialState
from safetensors.torch import save

from wildnav_format.errors import RunError
from wildnav_model.data.loader import SEEN, SEEN_AND_COMING, Pick, Reader
from wildnav_model.data.order import Order
from wildnav_model.data.sight import Sight
from wildnav_model.data.variation import Variant
from wildnav_model.run import Run, RunInfo, written_whole
from wildnav_model.terminal import tracked
from wildnav_model.training.engine import Engine, device_batch_size
from wildnav_model.training.journal import Journal
from wildnav_model.training.mixture import Mixture
from wildnav_model.training.settings import TrainingSettings

MAX_OVERFLOWS = 15
"""In a row. Each halves fp16's loss scale, which starts at 2**16."""


def run_steps(
    run: Run, info: RunInfo, mixture: Mixture, engine: Engine, sight: Sight, journal: Journal, ranks: PartialState
) -> None:
    """From the last checkpoint to the end."""
    settings, policy = info.settings.training, engine.policy
    if info.steps:
        engine.load(run.checkpoint(info.steps))
    steps = range(info.steps, info.planned_steps)
    offsets = SEEN_AND_COMING if policy.foresees else SEEN[-policy.latest_pictures :]
    reader = Reader(mixture.sets, info.task, sight.frames, offsets, policy.explains, policy.heeds_objects)
    batches = map(sight.ready, reader.batches(_picks(mixture, settings, steps, ranks), settings.loader_workers))
    saved_at, overflows = time.monotonic(), 0
    policy.train()
    for step in tracked(steps, "Training", journal.latest):
        own = list(islice(batches, engine.batches_per_step))
        share = rate_share(step, info.planned_steps, settings.warmup_share)
        while True:
            _seed_dropout(settings.seed, step, ranks)
            losses, is_finite = engine.step(own, share)
            overflows = 0 if is_finite else overflows + 1
            if overflows > (MAX_OVERFLOWS if engine.precision == torch.float16 else 0):
                raise RunError(_divergence(step + 1, engine.precision))
            # Gradients alone get another try at a lower loss scale, or finding it would use up a short fine-tuning.
            if is_finite or not math.isfinite(losses["loss"]):
                break
        journal.record(step + 1, losses, share, is_finite)
        is_due = time.monotonic() - saved_at >= 60 * settings.checkpoint_minutes
        if step + 1 == info.planned_steps or _any_rank(is_due, engine):
            _checkpoint(run, info, step + 1, engine)
            saved_at = time.monotonic()


def rate_share(step: int, steps: int, warmup_share: float) -> float:
    """Of the full learning rate: a linear warm-up into a cosine."""
    return min((step + 1) / (warmup_share * steps + 1), 1) * (1 + math.cos(math.pi * step / steps)) / 2


def _seed_dropout(seed: int, step: int, ranks: PartialState) -> None:
    """By the step alone, so that a checkpoint needs no random state."""
    own = int(np.random.SeedSequence([seed, step, ranks.process_index]).generate_state(1)[0])
    # Not torch.manual_seed: for each kind of GPU that is not in use, it stores a traceback.
    torch.default_generator.manual_seed(own)
    if ranks.device.type == "cuda":
        torch.cuda.manual_seed(own)


def _picks(mixture: Mixture, settings: TrainingSettings, steps: range, ranks: PartialState) -> Iterator[list[Pick]]:
    """This rank's batches. A step has the same episodes whatever the number of ranks."""
    order = Order([len(episodes) for episodes in mixture.sets], mixture.weights, settings.seed)
    size = device_batch_size(settings, ranks.num_processes)
    starts = range(steps.start * settings.batch_size, steps.stop * settings.batch_size, size)
    goal_shares = settings.redrawn_goal_share if mixture.task.goal == "far" else 0, settings.near_goal_share
    for start in starts[ranks.process_index :: ranks.num_processes]:
        yield [
            Pick(*order[position], Variant.at(settings.seed, position, settings.mirror, *goal_shares))
            for position in range(start, start + size)
        ]


def _any_rank(is_true: bool, engine: Engine) -> bool:
    return bool(engine.accelerator.reduce(torch.tensor(float(is_true), device=engine.accelerator.device), "sum"))


def _checkpoint(run: Run, info: RunInfo, steps: int, engine: Engine) -> None:
    """run.json names the checkpoint only once it is whole, and the one before is kept until then."""
    finished, current = steps == info.planned_steps, run.checkpoint(steps)
    weights = engine.weights()
    if not all(value.isfinite().all() for value in weights.values()):
        raise RunError(_divergence(steps, engine.precision))
    if not finished:
        engine.save(current)
    if engine.accelerator.is_main_process:
        with written_whole(run.weights_path) as part:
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
