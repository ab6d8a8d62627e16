"""The results of mining: its tables, the totals in tail.json, and notes on what was skipped or is doubtful."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wildnav_data.longtail import ranking
from wildnav_data.longtail.causes import BAD_LABEL, TRUSTED, Attribution
from wildnav_data.longtail.clusters import Clustering, enrichment
from wildnav_data.longtail.columns import Categorical, argmax_by_group, as_complex, distinct_by_group, mean_by_group
from wildnav_data.longtail.corpus import BENCHMARK_SPLIT, MINING_SPLIT, PREDICT_BOTH, Corpus
from wildnav_data.longtail.patterns import risk_by_pattern, what_to_collect
from wildnav_data.longtail.predictions import SAME_PLACE_M
from wildnav_data.longtail.ranking import Features, HardSet
from wildnav_data.longtail.scene_rarity import SceneRarity
from wildnav_data.longtail.subsets import FrozenBenchmark
from wildnav_data.longtail.tail import NO_CLUSTER, TABLES, Summary, table_of
from wildnav_data.teacher.reflection import CAUSES
from wildnav_format.snapshot import Snapshot
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS


@dataclass(frozen=True, slots=True)
class Findings:
    corpus: Corpus
    features: Features
    scene_features: Features
    patterns: Categorical
    rarity: np.ndarray
    """The paper's."""
    is_rare: np.ndarray
    scenes: SceneRarity
    is_scene_rare: np.ndarray
    is_hard: np.ndarray
    suspects: Categorical
    hard: HardSet
    attribution: Attribution
    clustering: Clustering
    coverage: pa.Table

    @property
    def is_suspect(self) -> np.ndarray:
        return self.suspects.codes != TRUSTED

    def tables(self) -> dict[str, pa.Table]:
        episodes = self._episodes()
        enriched = enrichment(self.hard, self.clustering.labels, self.attribution.causes)
        return {
            "episodes": episodes,
            "patterns": risk_by_pattern(
                self.corpus, self.patterns, hard=self.is_hard, rare=self.is_rare, scene_rare=self.is_scene_rare
            ),
            "clusters": self._clusters(),
            "enrichment": pa.Table.from_pylist(enriched, TABLES["enrichment"]),
            "events": self._events(episodes),
            "collect": what_to_collect(self.corpus, self.patterns, self.hard, self.is_suspect),
            "coverage": self.coverage,
        }

    def _episodes(self) -> pa.Table:
        corpus, positions = self.corpus, self.clustering.positions.astype(float)
        # Taking by these spreads a column of the hard set over the corpus, with null for the others.
        in_hard = pa.array(np.cumsum(self.is_hard) - 1, mask=~self.is_hard)
        explanations = pa.array(self.attribution.explanations, pa.string())
        sources = Categorical(["geometry", "teacher"], explanations.is_valid().cast(pa.int32()).to_numpy())
        reasons = pa.array(self.scenes.reasons(np.flatnonzero(self.is_scene_rare)), pa.list_(pa.string()))
        return table_of(
            "episodes",
            episode_id=corpus.ids,
            features=self.features.to_arrow(),
            rarity=self.rarity,
            is_rare=self.is_rare,
            scene_features=self.scene_features.to_arrow(),
            scene_rarity=self.scenes.score,
            is_scene_rare=self.is_scene_rare,
            rare_for=reasons.take(pa.array(np.cumsum(self.is_scene_rare) - 1, mask=~self.is_scene_rare)),
            is_hard=self.is_hard,
            cluster=pa.array(self.clustering.labels, pa.int32()).take(in_hard).fill_null(NO_CLUSTER),
            video_id=corpus.video_id.to_arrow(),
            t=corpus.t,
            split=corpus.split.to_arrow(),
            ade=corpus.ade,
            fde=corpus.fde,
            pattern=self.patterns.to_arrow(),
            suspect=self.suspects.to_arrow(),
            event=pa.array(self.hard.event, pa.int32()).take(in_hard),
            causes=self.attribution.causes_to_arrow().take(in_hard),
            cause_source=sources.to_arrow().take(in_hard),
            reflection=explanations.take(in_hard),
            map_x=pa.array(positions[:, 0], from_pandas=True).take(in_hard),
            map_y=pa.array(positions[:, 1], from_pandas=True).take(in_hard),
        )

    def _clusters(self) -> pa.Table:
        corpus, clusters, size = self.corpus, self.clustering.clusters, len(self.clustering.clusters)
        members = self.clustering.labels != NO_CLUSTER
        labels, rows, positions = (
            self.clustering.labels[members],
            self.hard.rows[members],
            self.clustering.positions[members],
        )
        centres = np.reshape([np.median(positions[labels == label], axis=0) for label in range(size)], (size, 2))
        return table_of(
            "clusters",
            cluster=np.arange(size),
            name=[cluster.name for cluster in clusters],
            features=[cluster.features for cluster in clusters],
            episodes=np.bincount(labels),
            events=distinct_by_group(labels, self.hard.event[members], size),
            videos=distinct_by_group(labels, corpus.video_id.codes[rows], size),
            rare=np.bincount(labels[self.is_rare[rows]], minlength=size),
            scene_rare=np.bincount(labels[self.is_scene_rare[rows]], minlength=size),
            suspect=np.bincount(labels[self.is_suspect[rows]], minlength=size),
            hard_rate=[cluster.hard_rate for cluster in clusters],
            ade=mean_by_group(labels, corpus.ade[rows], size),
            fde=mean_by_group(labels, corpus.fde[rows], size),
            map_x=centres[:, 0],
            map_y=centres[:, 1],
            example_id=corpus.ids.take(rows[argmax_by_group(labels, corpus.ade[rows])]),
        )

    def _events(self, episodes: pa.Table) -> pa.Table:
        hard, t = self.hard, self.corpus.t[self.hard.rows]
        worst = episodes.drop_columns(["features", "scene_features"]).take(hard.rows[hard.worst_of_events])
        own = ("event", "video_id", "ade", "fde", "pattern", "cluster", "causes", "suspect")
        return table_of(
            "events",
            **{name: worst[name] for name in own},
            example_id=worst["episode_id"],
            start_s=t[argmax_by_group(hard.event, -t)] - (HISTORY_STEPS - 1),
            end_s=t[argmax_by_group(hard.event, t)] + FUTURE_STEPS,
            episodes=np.bincount(hard.event),
        )


def summarise(findings: Findings, **rest: Any) -> Summary:
    corpus, is_rare, is_hard = findings.corpus, findings.is_rare, findings.is_hard
    by_event = findings.attribution.causes[findings.hard.worst_of_events]
    return Summary(
        format="wildnav-tail",
        goal=corpus.settings.episodes.goal,
        splits=dict(zip(corpus.split.names, np.bincount(corpus.split.codes).tolist(), strict=True)),
        episodes=len(corpus),
        unscored=_count(~corpus.is_scored),
        rare=_count(is_rare),
        hard=_count(is_hard),
        rare_and_hard=_count(is_rare & is_hard),
        scene_rare=_count(findings.is_scene_rare),
        scene_rare_and_hard=_count(findings.is_scene_rare & is_hard),
        suspect=_count(findings.is_suspect),
        suspect_hard=_count(findings.is_suspect & is_hard),
        events=len(by_event),
        clusters=len(findings.clustering.clusters),
        ade=float(np.nanmean(corpus.ade)),
        fde=float(np.nanmean(corpus.fde)),
        rare_from=_lowest(findings.rarity[is_rare]),
        scene_rare_from=_lowest(findings.scenes.score[findings.is_scene_rare]),
        hard_ade_from=_lowest(corpus.ade[ranking.worst(corpus.ade)]),
        hard_fde_from=_lowest(corpus.fde[ranking.worst(corpus.fde)]),
        causes={cause: events for cause, events in zip(CAUSES, by_event.sum(axis=0).tolist(), strict=True) if events},
        **rest,
    )


def splits_note(mined: list[str], unused: list[str]) -> str | None:
    if unused:
        return f"Only {MINING_SPLIT} was mined. The predictions of {' and '.join(unused)} were not used."
    if mined == [MINING_SPLIT]:
        return None
    scored = " and ".join(split for split in mined if split != "train")
    spoilt = f" If you act on the findings, scores on {scored} will flatter the next policy." if scored else ""
    return (
        f"The {MINING_SPLIT} split was not predicted, so all this was learnt from {' and '.join(mined)}.{spoilt} "
        f"For a mining set of its own, build footage with --split {MINING_SPLIT} and predict that."
    )


def errors_notes(corpora: list[Corpus]) -> dict[str, str]:
    unscored = sum(_count(~corpus.is_scored) for corpus in corpora)
    stale = sum(map(_count_stale, corpora))
    notes = {}
    if stale:
        notes["labels"] = (
            f"The fde of {stale:,} episodes does not fit their waypoints and the dataset's paths. The errors were used "
            "as given; if the dataset has been rebuilt since, run `wildnav-model eval` again."
        )
    if unscored:
        notes["unscored"] = (
            f"{unscored:,} episodes have a null or non-finite error or waypoint, so they cannot be ranked as hard. "
            "Check whether the policy has diverged."
        )
    return notes


def _count_stale(corpus: Corpus) -> int:
    # Not a metric: it only tells whether the errors were measured against these labels.
    end_m = np.abs(as_complex(corpus.waypoints[:, -1] - corpus.future[:, -1]))
    return _count(np.abs(end_m - corpus.fde) > SAME_PLACE_M)


def findings_notes(findings: Findings, teacher: str | None) -> dict[str, str | None]:
    corpus, attribution = findings.corpus, findings.attribution
    undetected, unseen = _count(~corpus.had_detector), _count(corpus.had_detector & ~findings.scenes.has_look)
    unanswered = _count(~np.array(attribution.explanations, bool) & ~attribution.causes[:, BAD_LABEL])
    possible = {
        "detector": (
            undetected,
            f"{undetected:,} episodes were built without the detector, so only their motion counts towards rarity. "
            "Build them with --detect.",
        ),
        "scenes": (
            unseen,
            f"{unseen:,} episodes have no scene embedding, so how they look does not count towards their scene rarity. "
            "Videos that an older wildnav built get one from `wildnav build --reprocess`.",
        ),
        "platforms": (
            "drive" in corpus.platform.names and len(corpus.platform.names) > 1,
            "Errors are in metres, so driving fills the hard set. Keep it in a dataset of its own to mine the rest.",
        ),
        "faces": (
            teacher and corpus.settings.perceive.keep_faces,
            "The dataset was built with --keep-faces, so the teacher saw its images unblurred.",
        ),
        "train": (
            "train" in corpus.split.names,
            "The predictions include train, whose errors are too low if the policy has learned from it.",
        ),
        "rare": (
            not findings.is_rare.any(),
            "Nothing is rare by the paper's score: more than 5% of the episodes tie for the highest score.",
        ),
        "hard": (not findings.is_hard.any(), "Nothing is hard: the highest errors tie, or are under a millimetre."),
        "clusters": (findings.clustering.note, findings.clustering.note),
        "teacher": (
            teacher and unanswered,
            f"The teacher gave no valid answer on {unanswered:,} episodes, which keep their geometric causes.",
        ),
    }
    return {topic: note for topic, (applies, note) in possible.items() if applies}


def benchmark_note(snapshot: Snapshot, kept: FrozenBenchmark | None, fresh: FrozenBenchmark | None) -> str | None:
    if kept:
        if fresh and fresh.info.version == kept.info.version:
            return None
        return (
            f"The benchmark stays as it was frozen, from the errors of {kept.info.policy}, so that scores remain "
            "comparable. For a new one, mine into a new folder."
        )
    split = BENCHMARK_SPLIT
    there = sum(record.episodes_by_split.get(split, 0) for record in snapshot.videos.values())
    if not there:
        return f"No benchmark: the dataset has no {split} episodes. Add footage, or build some with --split {split}."
    if not fresh:
        return f"No benchmark: {split} was not predicted. {PREDICT_BOTH}"
    if fresh.info.episodes < there:
        return f"The benchmark holds only the {fresh.info.episodes:,} predicted of {there:,} {split} episodes."
    return None


def sets_note(split: str | None, were_drawn: bool) -> str | None:
    if not split:
        return (
            f"No fine-tuning sets: neither mine nor train was predicted, and the others are for scoring. {PREDICT_BOTH}"
        )
    if not were_drawn:
        return f"No fine-tuning sets: {split} has no hard episode with a trusted label. Add footage."
    return None


def _count(flags: np.ndarray) -> int:
    return int(np.count_nonzero(flags))


def _lowest(values: np.ndarray) -> float | None:
    return float(values.min()) if len(values) else None
