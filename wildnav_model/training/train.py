"""The `train` command."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from accelerate import PartialState
from filelock import FileLock, Timeout

from wildnav_format.errors import UsageError
from wildnav_format.vocabulary import FUTURE_STEPS
from wildnav_model.data.dataset import Episodes, points
from wildnav_model.data.features import FeatureSource, RequiredFrames, cache_folder
from wildnav_model.data.loader import PAST, PAST_AND_FUTURE
from wildnav_model.devices import check_gpus, is_launched, join, launch, on_first_rank
from wildnav_model.evaluation.inference import Predictor
from wildnav_model.evaluation.metrics import displacements_m
from wildnav_model.policies.build import build_network
from wildnav_model.run import Run, RunInfo
from wildnav_model.terminal import count, say
from wildnav_model.training.engine import Engine, check_engine
from wildnav_model.training.loop import TrainingLogger, run_steps
from wildnav_model.training.mixture import Mixture
from wildnav_model.training.request import Request

VALIDATION_RUN = 16
"""Validation takes its episodes in runs of this length."""


def train(request: Request) -> None:
    gpus = check_gpus(request.gpus)
    device = torch.device("cuda" if gpus else "cpu")
    _, recipe = request.settings(device)
    check_engine(recipe.training, device)
    if not is_launched() and (gpus > 1 or recipe.training.zero_stage):
        request.check_out()
        launch(partial(train, replace(request, gpus=gpus)), max(gpus, 1), gpus)
        return
    ranks = join(gpus)
    info, mixture = request.plan(ranks.num_processes, device)
    if info.finished:
        say(f"{request.out} has finished its {info.steps:,} steps.")
        return
    ranks.wait_for_everyone()
    with _locked(request.run) if ranks.is_main_process else contextlib.nullcontext():
        _announce(info, mixture, ranks)
        if ranks.is_main_process and not info.steps:
            request.create_run(info, mixture)
        ranks.wait_for_everyone()
        _train(request, info, mixture, ranks)


def _train(request: Request, info: RunInfo, mixture: Mixture, ranks: PartialState) -> None:
    run, settings = request.run, info.settings.training
    torch.manual_seed(settings.seed)
    policy = build_network(info.settings.policy, run.backbone, info.task)
    if request.init and not info.steps:
        Run(request.init).load_weights(policy)
    if policy.uses_rationales:
        sources = on_first_rank(mixture.rationale_sources)
        if policy.needs_rationales and sources[None] == sources.total():
            raise UsageError(
                f"think learns only from episodes with a rationale, and none of these {info.episodes:,} has one. "
                "Their rationale_failure says why. Set policy.variant to inst, or build them with another teacher."
            )
        fate = "are left out of the losses" if policy.needs_rationales else "train the heads only"
        say(
            f"Rationales: {sources['teacher']:,} teacher-written, {sources['rules']:,} rule-written, "
            f"{sources[None]:,} missing (those {fate})."
        )
    validation = mixture.validation.spread(settings.validation_episodes * bool(settings.validations), VALIDATION_RUN)
    needs = [
        RequiredFrames(episodes, PAST_AND_FUTURE if policy.needs_future_frames else PAST, settings.mirror)
        for episodes in mixture.sets
    ]
    cache = cache_folder(request.cache) if settings.cache_features else None
    feature_source = FeatureSource.prepare(run.encoder(), cache, [*needs, RequiredFrames(validation, PAST)], ranks)
    engine = Engine(policy, settings, ranks, settings.fine_tuning_rate_factor if info.init else 1)
    predictor = Predictor(policy, feature_source, info.task, settings.device_batch_size, ranks)
    validate = partial(_ade_m, predictor, validation) if len(validation) else None
    with contextlib.closing(TrainingLogger(run, info, validate, writes=ranks.is_main_process)) as logger:
        run_steps(run, info, mixture, engine, feature_source, logger, ranks)
    skipped = f" {logger.skipped_steps:,} steps overflowed and were skipped." if logger.skipped_steps else ""
    say(f"Trained {request.out}: {logger.latest()}.{skipped} Score it with `wildnav-model eval`.")


def _ade_m(predictor: Predictor, episodes: Episodes) -> float:
    truth = np.concatenate([points(table.column(0), FUTURE_STEPS, 2) for _, table in episodes.tables("future")])
    return float(displacements_m(predictor.predict(episodes).waypoints, truth).mean())


def _announce(info: RunInfo, mixture: Mixture, ranks: PartialState) -> None:
    for dataset in mixture.datasets:
        for note in dataset.notes:
            say(note)
    batch_size, precision = info.settings.training.batch_size, info.settings.training.precision
    videos = len({part.shard.video_id for episodes in mixture.sets for part in episodes.parts})
    say(
        f"{info.recipe}: {count(info.episodes, 'episode')} of {count(videos, 'video')}, "
        f"with '{info.task.goal}' goals. "
        f"{info.planned_steps:,} steps of {batch_size} ({info.planned_steps * batch_size / info.episodes:.3g} epochs) "
        f"on {ranks.num_processes} x {ranks.device.type}{f', in {precision}' * (ranks.device.type == 'cuda')}."
    )
    if info.steps:
        say(f"Resuming after step {info.steps:,}.")
    if mixture.added_videos:
        say(f"It leaves out the {count(mixture.added_videos, 'video')} added since it began. A new run would not.")


@contextlib.contextmanager
def _locked(run: Run) -> Iterator[None]:
    run.folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(run.folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Another process is training {run.folder}. Wait for it, or give a new --out.") from None
    with lock:
        yield
