"""Error by pattern (meta-action and nearest object): the paper's decomposition of risk, and what footage to collect."""

import numpy as np
import pyarrow as pa

from wildnav_data.longtail.columns import Categorical, argmax_by_group, combined, distinct_by_group, mean_by_group
from wildnav_data.longtail.corpus import Corpus
from wildnav_data.longtail.ranking import HardSet, idf
from wildnav_data.longtail.tail import table_of

MIN_EVENTS = 3
"""Fewer may be one mistake of the detector's."""
PRIOR_EVENTS = 5
"""An excess of error is shrunk towards zero, by half when this many events show it."""
SCARCE_SHARE = 0.01


def patterns_of(corpus: Corpus) -> Categorical:
    """Each episode's meta-action and nearest object."""
    objects = corpus.objects
    nearest = np.flatnonzero(np.diff(objects.row, prepend=-1))
    suffixes = combined(", {} {}".format, objects.category.take(nearest), objects.depth.take(nearest))
    codes = corpus.had_detector.astype(np.int32)
    codes[objects.row[nearest]] = suffixes.codes + 2
    return combined("{}{}".format, corpus.meta_action, Categorical(["", ", nothing detected", *suffixes.names], codes))


def risk_by_pattern(corpus: Corpus, patterns: Categorical, **counted: np.ndarray) -> pa.Table:
    """`counted` has, for each column that counts episodes, which ones."""
    scored, size = corpus.is_scored, len(patterns.names)
    groups = patterns.codes[scored]
    episodes = np.bincount(groups, minlength=size)
    share, ade = episodes / len(groups), mean_by_group(groups, corpus.ade[scored], size)
    table = table_of(
        "patterns",
        pattern=patterns.names,
        episodes=episodes,
        **{name: np.bincount(groups[flags[scored]], minlength=size) for name, flags in counted.items()},
        share=share,
        ade=ade,
        fde=mean_by_group(groups, corpus.fde[scored], size),
        risk=share * ade,
        risk_share=share * ade / (share @ ade or 1),
    )
    return table.filter(episodes > 0).sort_by([("risk", "descending"), ("pattern", "ascending")])


def what_to_collect(corpus: Corpus, patterns: Categorical, hard: HardSet, is_suspect: np.ndarray) -> pa.Table:
    """Rank what to record next. Footage helps most where the error is reliably high and there is little data yet."""
    trusted = np.flatnonzero(corpus.is_scored & ~is_suspect)
    failed, events_of_failed = hard.rows[~is_suspect[hard.rows]], hard.event[~is_suspect[hard.rows]]
    subject_of = _subjects(corpus, patterns, trusted, failed, events_of_failed)
    subjects, size = subject_of.codes[patterns.codes], len(subject_of.names)

    episodes = np.bincount(subjects[trusted], minlength=size)
    ade = mean_by_group(subjects[trusted], corpus.ade[trusted], size)
    events = distinct_by_group(subjects[failed], events_of_failed, size)
    excess_m = ade - ade @ episodes / max(len(trusted), 1)
    priority = _shrunk(excess_m, events) * idf(episodes, len(trusted))
    ranked = np.argsort(-priority, kind="stable")
    ranked = ranked[(events[ranked] >= MIN_EVENTS) & (priority[ranked] > 0)]

    examples = np.zeros(size, int)
    worst = failed[argmax_by_group(subjects[failed], corpus.ade[failed])]
    examples[subjects[worst]] = worst
    by_city = np.zeros((size, len(corpus.city.names)), np.int32)
    np.add.at(by_city, (subjects[trusted], corpus.city.codes[trusted]), 1)
    return table_of(
        "collect",
        rank=np.arange(len(ranked)) + 1,
        pattern=Categorical(subject_of.names, ranked).to_arrow(),
        patterns=[[patterns.names[code] for code in np.flatnonzero(subject_of.codes == one)] for one in ranked],
        priority=priority[ranked],
        is_scarce=episodes[ranked] < SCARCE_SHARE * len(trusted),
        episodes=episodes[ranked],
        events=events[ranked],
        videos=distinct_by_group(subjects[failed], corpus.video_id.codes[failed], size)[ranked],
        ade=ade[ranked],
        city=Categorical(corpus.city.names, by_city.argmax(axis=1)[ranked]).to_arrow(),
        example_id=corpus.ids.take(examples[ranked]),
    )


def _shrunk(excess_m: np.ndarray, events: np.ndarray) -> np.ndarray:
    return excess_m * events / (events + PRIOR_EVENTS)


def _subjects(
    corpus: Corpus, patterns: Categorical, trusted: np.ndarray, failed: np.ndarray, events: np.ndarray
) -> Categorical:
    """For each pattern, the subject to record: itself if its object doubles the error, or else its action."""
    size = len(patterns.names)
    action = np.zeros(size, int)
    action[patterns.codes] = corpus.meta_action.codes
    episodes = np.bincount(patterns.codes[trusted], minlength=size)
    total_m = np.bincount(patterns.codes[trusted], corpus.ade[trusted], size)
    others, others_m = (np.bincount(action, own)[action] - own for own in (episodes, total_m))
    ade, elsewhere_m = total_m / np.maximum(episodes, 1), others_m / np.maximum(others, 1)
    pattern_events = distinct_by_group(patterns.codes[failed], events, size)
    matters = (pattern_events >= MIN_EVENTS) & (_shrunk(ade - elsewhere_m, pattern_events) >= elsewhere_m)
    subjects = np.where(matters, patterns.names, np.array(corpus.meta_action.names)[action])
    names, codes = np.unique(subjects, return_inverse=True)
    return Categorical(names.tolist(), codes)
