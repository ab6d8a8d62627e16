"""The paper's decomposition of risk over a partition of the episodes, and what footage it calls for."""

import numpy as np
import pyarrow as pa

from wildnav_data.longtail.columns import Coded, combined, distinct_by_group, highest_by_group, mean_by_group
from wildnav_data.longtail.corpus import Corpus
from wildnav_data.longtail.events import HardSet
from wildnav_data.longtail.features import idf
from wildnav_data.longtail.tail import table_of

LEAST_EVENTS = 3
"""Fewer may be one mistake of the detector's."""
DOUBT_EVENTS = 5
"""A pattern's excess error is half believed once this many events show it."""
SCARCE_SHARE = 0.01


def patterns_of(corpus: Corpus) -> Coded:
    """Each episode's meta-action and nearest object."""
    seen = corpus.objects
    nearest = np.flatnonzero(np.diff(seen.row, prepend=-1))
    things = combined(", {} {}".format, seen.category.take(nearest), seen.depth.take(nearest))
    codes = corpus.had_detector.astype(np.int32)
    codes[seen.row[nearest]] = things.codes + 2
    return combined("{}{}".format, corpus.meta_action, Coded(["", ", nothing detected", *things.names], codes))


def risk_by_pattern(corpus: Corpus, patterns: Coded, is_rare: np.ndarray, is_hard: np.ndarray) -> pa.Table:
    scored, size = corpus.is_scored, len(patterns.names)
    groups = patterns.codes[scored]
    episodes = np.bincount(groups, minlength=size)
    share, ade = episodes / len(groups), mean_by_group(groups, corpus.ade[scored], size)
    table = table_of(
        "patterns",
        pattern=patterns.names,
        episodes=episodes,
        hard=np.bincount(groups[is_hard[scored]], minlength=size),
        rare=np.bincount(groups[is_rare[scored]], minlength=size),
        share=share,
        ade=ade,
        fde=mean_by_group(groups, corpus.fde[scored], size),
        risk=share * ade,
        risk_share=share * ade / (share @ ade or 1),
    )
    return table.filter(episodes > 0).sort_by([("risk", "descending"), ("pattern", "ascending")])


def what_to_collect(corpus: Corpus, patterns: Coded, hard: HardSet, is_suspect: np.ndarray) -> pa.Table:
    """New footage helps most where the error is high, sure to be so, and there is little footage yet."""
    trusted, size = np.flatnonzero(corpus.is_scored & ~is_suspect), len(patterns.names)
    groups, errors_m = patterns.codes[trusted], corpus.ade[trusted]
    episodes, ade = np.bincount(groups, minlength=size), mean_by_group(groups, errors_m, size)
    failed = ~is_suspect[hard.rows]
    rows = hard.rows[failed]
    events = distinct_by_group(patterns.codes[rows], hard.event[failed], size)
    excess_m = ade - errors_m.sum() / max(len(trusted), 1)
    priority = excess_m * events / (events + DOUBT_EVENTS) * idf(episodes, len(trusted))
    ranked = np.argsort(-priority, kind="stable")
    ranked = ranked[(events[ranked] >= LEAST_EVENTS) & (priority[ranked] > 0)]

    examples = np.zeros(size, int)
    worst = rows[highest_by_group(patterns.codes[rows], corpus.ade[rows])]
    examples[patterns.codes[worst]] = worst
    by_city = np.zeros((size, len(corpus.city.names)), np.int32)
    np.add.at(by_city, (groups, corpus.city.codes[trusted]), 1)
    return table_of(
        "collect",
        rank=np.arange(len(ranked)) + 1,
        pattern=Coded(patterns.names, ranked).to_arrow(),
        priority=priority[ranked],
        is_scarce=episodes[ranked] < SCARCE_SHARE * len(trusted),
        episodes=episodes[ranked],
        events=events[ranked],
        videos=distinct_by_group(patterns.codes[rows], corpus.video_id.codes[rows], size)[ranked],
        ade=ade[ranked],
        city=Coded(corpus.city.names, by_city.argmax(axis=1)[ranked]).to_arrow(),
        example_id=corpus.ids.take(examples[ranked]),
    )
