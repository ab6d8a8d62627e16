"""The `eval` command."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from wildnav_format.errors import RunError, UsageError
from wildnav_model.data.dataset import HELD_OUT, Dataset, Episodes, first_leaked_episode
from wildnav_model.data.features import FeatureSource, RequiredFrames, cache_folder
from wildnav_model.data.loader import PAST
from wildnav_model.devices import check_gpus, is_launched, join, launch, on_first_rank
from wildnav_model.evaluation.ground_truth import Benchmark, GroundTruth
from wildnav_model.evaluation.inference import Predictor
from wildnav_model.evaluation.metrics import errors
from wildnav_model.evaluation.predictions import (
    SUFFIXES,
    Predictions,
    axes_hint,
    check_writable,
    read_predictions,
    write_predictions,
)
from wildnav_model.evaluation.scores import Candidate, print_scores, score
from wildnav_model.policies.baselines import BASELINES
from wildnav_model.run import Run
from wildnav_model.task import Task
from wildnav_model.terminal import is_first_rank, say


@dataclass(frozen=True, slots=True)
class Request:
    policy: str
    dataset: str
    out: Path
    splits: tuple[str, ...] = ()
    benchmark: str | Path | None = None
    gpus: int | None = None
    cache: Path | None = None


def evaluate(request: Request) -> None:
    path = Path(request.policy).expanduser()
    _check_paths(request, path)
    if is_launched() and path.is_dir():
        join(check_gpus(request.gpus))
    dataset = on_first_rank(lambda: Dataset.open(request.dataset))
    benchmark = Benchmark.read(str(request.benchmark)) if request.benchmark else None
    episodes = _chosen(dataset, request.splits, benchmark)
    if run := Run(path) if path.is_dir() else None:
        dataset.check_task(run.info().task, f"the run {path}")
        run.check()
        _refuse_leak(run, episodes)
        if (gpus := check_gpus(request.gpus)) > 1 and not is_launched():
            launch(partial(evaluate, request), gpus, gpus)
            return
    for note in dataset.notes:
        say(note)
    truth = GroundTruth.of(episodes, dataset.task)
    if benchmark:
        truth = replace(truth, groups=truth.groups | benchmark.groups(truth.ids))
    baselines, hint = _baselines(truth, dataset.task), None
    if run:
        candidates = _run_candidates(run, episodes, gpus, request.cache)
    elif request.policy in baselines:
        candidates = [replace(baselines.pop(request.policy), role="policy")]
    else:
        candidates = [Candidate(path.stem, "policy", read_predictions(path, truth.ids, dataset.task))]
        hint = axes_hint(candidates[0].predictions.waypoints, truth.future)
    if not is_first_rank():
        return
    summary = {
        "policy": candidates[0].name,
        "splits": sorted({part.shard.split for part in episodes.parts}),
        "goal": dataset.task.goal,
        "benchmark": benchmark and benchmark.version,
        "episodes": len(episodes),
        "videos": int(truth.video.max()) + 1,
        "scores": score([*candidates, *baselines.values()], truth),
    }
    predictions = candidates[0].predictions
    write_predictions(
        request.out, truth.ids, predictions, errors(predictions.waypoints, truth.future), dataset.task, summary
    )
    print_scores(summary, truth)
    say(f"\nWrote {request.out}.")
    if hint:
        say(hint)


def _check_paths(request: Request, policy: Path) -> None:
    if not (policy.is_dir() or request.policy in BASELINES or policy.suffix.lower() in SUFFIXES):
        raise UsageError(
            f"'{request.policy}' is not a run's folder, a predictions file ({' or '.join(SUFFIXES)}) or one of "
            f"{', '.join(BASELINES)}."
        )
    if policy.resolve() == request.out.resolve():
        raise UsageError(f"Scoring {policy} into itself would lose its other episodes. Give another --out.")
    check_writable(request.out)


def _chosen(dataset: Dataset, splits: tuple[str, ...], benchmark: Benchmark | None) -> Episodes:
    if benchmark:
        if splits:
            raise UsageError("A benchmark names its own episodes. Leave out --split.")
        return benchmark.episodes(dataset)
    if unknown := set(splits) - {*dataset.splits, "all"}:
        raise UsageError(f"'{min(unknown)}' is not a split. Give {', '.join(dataset.splits)} or all.")
    if "all" in splits:
        return Episodes.of(dataset.shards or dataset.require("test"))
    return Episodes.of(shard for split in sorted(set(splits or ["test"])) for shard in dataset.require(split))


def _refuse_leak(run: Run, episodes: Episodes) -> None:
    held_out = Episodes(part for part in episodes.parts if part.shard.split in HELD_OUT)
    if episode_id := first_leaked_episode(held_out, run.learnt_path):
        raise UsageError(
            f"{run.folder} was trained on footage that this dataset keeps for evaluation, such as {episode_id}. "
            "Take that video out with `wildnav remove`, or score the run on the dataset that it was trained on."
        )


def _baselines(truth: GroundTruth, task: Task) -> dict[str, Candidate]:
    history, goal = torch.from_numpy(truth.history), torch.from_numpy(truth.goal)
    return {
        name: Candidate(name, "baseline", Predictions(baseline(history, goal, task.goal).numpy()))
        for name, baseline in BASELINES.items()
    }


def _run_candidates(run: Run, episodes: Episodes, gpus: int, cache: Path | None) -> list[Candidate]:
    info, ranks, name = run.info(), join(gpus), run.folder.resolve().name
    settings, policy = info.settings.training, run.policy_on(ranks.device)
    if not info.finished:
        say(f"{name} has done only {info.steps:,} of its {info.planned_steps:,} steps.")
    features = cache_folder(cache) if settings.cache_features else None
    feature_source = FeatureSource.prepare(run.encoder(), features, [RequiredFrames(episodes, PAST)], ranks)
    planner = Predictor(policy, feature_source, info.task, settings.device_batch_size, ranks)
    candidates = [Candidate(name, "policy", planner.predict(episodes, "Planning"))]
    if feature_source.frames and len(episodes) > 1:
        swapped = planner.predict(episodes, "Planning with swapped images", swapped=True)
        candidates.append(Candidate(f"{name}, pictures swapped", "swapped", swapped))
    if not all(np.isfinite(candidate.predictions.waypoints).all() for candidate in candidates):
        raise RunError(f"{name} planned waypoints that are not finite. If fp16 overflowed, try --gpus 0.")
    return candidates
