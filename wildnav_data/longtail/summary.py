"""The totals in tail.json, and its notes on what could not be done or should not be trusted."""

from typing import Any

import numpy as np

from wildnav_data.dataset.reading import Snapshot
from wildnav_data.longtail import ranking
from wildnav_data.longtail.benchmark import Frozen
from wildnav_data.longtail.columns import as_complex
from wildnav_data.longtail.corpus import BENCHMARK_SPLIT, MINING_SPLIT, PREDICT_BOTH, Corpus
from wildnav_data.longtail.findings import Findings
from wildnav_data.longtail.predictions import SAME_PLACE_M
from wildnav_data.longtail.reflection.verdicts import BAD_LABEL
from wildnav_data.longtail.tail import Summary
from wildnav_data.teacher.reflection import CAUSES


def summarise(findings: Findings, **rest: Any) -> Summary:
    corpus, is_rare, is_hard = findings.corpus, findings.is_rare, findings.is_hard
    by_event = findings.verdicts.causes[findings.hard.worst_of_events]
    return Summary(
        format="wildnav-tail",
        goal=corpus.settings.episodes.goal,
        splits=dict(zip(corpus.split.names, np.bincount(corpus.split.codes).tolist(), strict=True)),
        episodes=len(corpus),
        unscored=_count(~corpus.is_scored),
        rare=_count(is_rare),
        hard=_count(is_hard),
        rare_and_hard=_count(is_rare & is_hard),
        suspect=_count(findings.is_suspect),
        suspect_hard=_count(findings.is_suspect & is_hard),
        events=len(by_event),
        clusters=len(findings.clustering.clusters),
        ade=float(np.nanmean(corpus.ade)),
        fde=float(np.nanmean(corpus.fde)),
        rare_from=_lowest(findings.rarity[is_rare]),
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
    corpus, verdicts = findings.corpus, findings.verdicts
    blind = _count(~corpus.had_detector)
    unanswered = _count(~np.array(verdicts.explanations, bool) & ~verdicts.causes[:, BAD_LABEL])
    possible = {
        "detector": (
            blind,
            f"{blind:,} episodes were built without the detector, so only their motion counts towards rarity. Build "
            "them with --detect.",
        ),
        "platforms": (
            "drive" in corpus.platform.names and len(corpus.platform.names) > 1,
            "Errors are in metres, so driving fills the hard set. Keep it in a dataset of its own to mine the rest.",
        ),
        "faces": (
            teacher and corpus.settings.perceive.keep_faces,
            "The dataset was built with --keep-faces, so the teacher saw its pictures unblurred.",
        ),
        "train": (
            "train" in corpus.split.names,
            "The predictions include train, whose errors are too low if the policy has learned from it.",
        ),
        "rare": (
            not findings.is_rare.any(),
            "Nothing is rare: more than 5% of the episodes tie for the highest score.",
        ),
        "hard": (not findings.is_hard.any(), "Nothing is hard: the highest errors tie, or are under a millimetre."),
        "clusters": (findings.clustering.note, findings.clustering.note),
        "teacher": (
            teacher and unanswered,
            f"The teacher gave no valid answer on {unanswered:,} episodes, which keep their geometric causes.",
        ),
    }
    return {topic: note for topic, (applies, note) in possible.items() if applies}


def benchmark_note(snapshot: Snapshot, kept: Frozen | None, fresh: Frozen | None) -> str | None:
    if kept:
        if fresh and fresh.about.version == kept.about.version:
            return None
        return (
            f"The benchmark stays as it was frozen, from the errors of {kept.about.policy}, so that scores remain "
            "comparable. For a new one, mine into a new folder."
        )
    split = BENCHMARK_SPLIT
    there = sum(record.episodes_by_split.get(split, 0) for record in snapshot.videos.values())
    if not there:
        return f"No benchmark: the dataset has no {split} episodes. Add footage, or build some with --split {split}."
    if not fresh:
        return f"No benchmark: {split} was not predicted. {PREDICT_BOTH}"
    if fresh.about.episodes < there:
        return f"The benchmark holds only the {fresh.about.episodes:,} predicted of {there:,} {split} episodes."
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
