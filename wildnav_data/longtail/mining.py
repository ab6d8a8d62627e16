"""Runs the steps of mining in order. Inputs are checked before the slow and the paid steps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wildnav_data.longtail import ranking
from wildnav_data.longtail.causes import BAD_LABEL, REASONS, TRUSTED, Attribution, geometric_causes, suspect_labels
from wildnav_data.longtail.clusters import cluster, not_clustered
from wildnav_data.longtail.conditions import read_conditions
from wildnav_data.longtail.corpus import BENCHMARK_SPLIT, Corpus, join
from wildnav_data.longtail.coverage import coverage
from wildnav_data.longtail.findings import (
    Findings,
    benchmark_note,
    errors_notes,
    findings_notes,
    sets_note,
    splits_note,
    summarise,
)
from wildnav_data.longtail.patterns import patterns_of
from wildnav_data.longtail.predictions import Predictions, read_predictions
from wildnav_data.longtail.ranking import features_of, joined, merge_events, scene_features_of
from wildnav_data.longtail.scene_rarity import scene_rarity
from wildnav_data.longtail.subsets import FrozenBenchmark, freeze, pool_of, sample_sets
from wildnav_data.longtail.tail import BENCHMARK, Sets, TailFolder, set_path, table_bytes, table_path
from wildnav_data.teacher.server import Server
from wildnav_format.errors import UsageError
from wildnav_format.snapshot import Snapshot

OnProgress = Callable[[str, float], None]


@dataclass(frozen=True, slots=True)
class Teacher:
    server: Server
    model: str | None
    """None for the one in the dataset's settings."""
    cache: str | None


@dataclass(frozen=True, slots=True)
class MiningOptions:
    dataset: str
    predictions: str
    out: str
    seed: int
    clusters: bool
    teacher: Teacher | None


def mine(options: MiningOptions, on_progress: OnProgress) -> None:
    on_progress("reading", 0)
    snapshot, predictions = Snapshot.open(options.dataset), read_predictions(options.predictions)
    folder = TailFolder(options.out)
    # Only the benchmark and the notes are given its episodes, so nothing can be learnt from them.
    corpus, held_out, unused = join(snapshot, predictions)
    kept = FrozenBenchmark.read(frozen) if (frozen := folder.benchmark()) else None
    if kept and not kept.fits(snapshot, corpus.settings.episodes.goal):
        raise UsageError(
            f"The benchmark that is frozen in {options.out} ({kept.info.version}) has episodes that this dataset "
            "lacks, or labels differently. Mine into a new folder; scores on the two will not be comparable."
        )
    findings = _find(options, snapshot, predictions, corpus, on_progress)

    on_progress("writing", 0)
    files = {table_path(name): table_bytes(table) for name, table in findings.tables().items()}
    fresh = freeze(held_out, predictions.policy)
    if benchmark := kept or fresh:
        files[BENCHMARK] = benchmark.file
    split = pool_of(corpus)
    sets = sample_sets(corpus, split, findings.is_hard, findings.is_suspect, options.seed) if split else {}
    for name, rows in sets.items():
        files[set_path(name)] = "\n".join([*corpus.ids.take(rows).to_pylist(), ""]).encode()
    model = _model(options.teacher, corpus) if options.teacher else None
    notes = {
        "splits": splits_note(corpus.split.names, unused),
        **errors_notes([corpus, *([held_out] if held_out else [])]),
        **findings_notes(findings, model),
        "benchmark": benchmark_note(snapshot, kept, fresh),
        "sets": sets_note(split, bool(sets)),
    }
    summary = summarise(
        findings,
        policy=predictions.policy,
        seed=options.seed,
        teacher=model,
        benchmark=benchmark.info if benchmark else None,
        sets=Sets(split=split, episodes=len(sets["hard"])) if split and sets else None,
        notes={topic: note for topic, note in notes.items() if note},
    )
    folder.replace(files, summary)


def _find(
    options: MiningOptions, snapshot: Snapshot, predictions: Predictions, corpus: Corpus, on_progress: OnProgress
) -> Findings:
    on_progress("ranking", 0)
    features, suspects = features_of(corpus), suspect_labels(corpus)
    rarity, is_hard = features.rarity(), ranking.hard(corpus.ade, corpus.fde)
    hard = merge_events(corpus, is_hard)

    is_suspect = suspects.codes[hard.rows] != TRUSTED
    attribution = geometric_causes(corpus, hard.rows, is_suspect)
    if options.teacher:
        attribution = _ask_teacher(options.teacher, snapshot, predictions, corpus, hard.rows, attribution, on_progress)
        suspects.codes[hard.rows[attribution.causes[:, BAD_LABEL] & ~is_suspect]] = REASONS.index("teacher")

    on_progress("comparing scenes", 0)
    shards, videos = [shard for shard in snapshot.shards() if shard.split != BENCHMARK_SPLIT], list(snapshot.videos)
    everywhere = read_conditions(snapshot, shards, set(corpus.video_id.names), corpus.settings.perceive.vocabulary)
    conditions, is_doubted = everywhere.at(corpus.video_id, corpus.t, videos), suspects.codes != TRUSTED
    scenes, scene_features = scene_rarity(snapshot, corpus, conditions, is_doubted), scene_features_of(conditions)

    on_progress("clustering (slow the first time, while UMAP is compiled)", 0)
    if options.clusters:
        clustering = cluster(joined(features, scene_features), hard, corpus.is_scored, options.seed)
    else:
        clustering = not_clustered(hard, "No clusters were looked for (--no-clusters).")
    return Findings(
        corpus=corpus,
        features=features,
        scene_features=scene_features,
        patterns=patterns_of(corpus),
        rarity=rarity,
        is_rare=ranking.rare(rarity),
        scenes=scenes,
        is_scene_rare=ranking.rare(scenes.score),
        is_hard=is_hard,
        suspects=suspects,
        hard=hard,
        attribution=attribution,
        clustering=clustering,
        coverage=coverage(everywhere, conditions, corpus, hard, is_doubted),
    )


def _ask_teacher(
    teacher: Teacher,
    snapshot: Snapshot,
    predictions: Predictions,
    corpus: Corpus,
    rows: np.ndarray,
    geometric: Attribution,
    on_progress: OnProgress,
) -> Attribution:
    from wildnav_data.longtail.review import Review
    from wildnav_data.pipeline.cache import Cache
    from wildnav_data.teacher.client import Client

    settings = corpus.settings.teacher.model_copy(update={"model": _model(teacher, corpus)})
    rationales = predictions.rationales(corpus.ids.take(rows))
    review = Review(snapshot, corpus, rows, rationales, settings, Cache.at(teacher.cache))
    with Client(teacher.server, settings.model) as client:
        review.ask(client, lambda share: on_progress(f"asking the teacher about {len(rows):,} episodes", share))
    return review.attribution(geometric)


def _model(teacher: Teacher, corpus: Corpus) -> str:
    return teacher.model or corpus.settings.teacher.model
