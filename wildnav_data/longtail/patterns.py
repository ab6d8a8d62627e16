"""The paper's decomposition of risk over a partition of the episodes."""

import numpy as np
import pyarrow as pa

from wildnav_data.longtail.columns import Coded, combined, mean_by_group
from wildnav_data.longtail.corpus import Corpus
from wildnav_data.longtail.tail import table_of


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
