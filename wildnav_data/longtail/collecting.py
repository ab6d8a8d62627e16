"""What to film next. Footage helps most where the error is high, is sure to be so, and there is little of it yet."""

import numpy as np
import pyarrow as pa

from wildnav_data.longtail.columns import Coded, distinct_by_group, highest_by_group, mean_by_group
from wildnav_data.longtail.corpus import Corpus
from wildnav_data.longtail.events import HardSet
from wildnav_data.longtail.features import idf
from wildnav_data.longtail.tail import table_of

MIN_EVENTS = 3
"""Fewer may be one mistake of the detector's."""
DOUBT_EVENTS = 5
"""An excess of error is half believed once this many events show it."""
SCARCE_SHARE = 0.01


def what_to_collect(corpus: Corpus, patterns: Coded, hard: HardSet, is_suspect: np.ndarray) -> pa.Table:
    trusted = np.flatnonzero(corpus.is_scored & ~is_suspect)
    failed, events_of_failed = hard.rows[~is_suspect[hard.rows]], hard.event[~is_suspect[hard.rows]]
    subject_of = _subjects(corpus, patterns, trusted, failed, events_of_failed)
    subjects, size = subject_of.codes[patterns.codes], len(subject_of.names)

    episodes = np.bincount(subjects[trusted], minlength=size)
    ade = mean_by_group(subjects[trusted], corpus.ade[trusted], size)
    events = distinct_by_group(subjects[failed], events_of_failed, size)
    excess_m = ade - ade @ episodes / max(len(trusted), 1)
    priority = _believed(excess_m, events) * idf(episodes, len(trusted))
    ranked = np.argsort(-priority, kind="stable")
    ranked = ranked[(events[ranked] >= MIN_EVENTS) & (priority[ranked] > 0)]

    examples = np.zeros(size, int)
    worst = failed[highest_by_group(subjects[failed], corpus.ade[failed])]
    examples[subjects[worst]] = worst
    by_city = np.zeros((size, len(corpus.city.names)), np.int32)
    np.add.at(by_city, (subjects[trusted], corpus.city.codes[trusted]), 1)
    return table_of(
        "collect",
        rank=np.arange(len(ranked)) + 1,
        pattern=Coded(subject_of.names, ranked).to_arrow(),
        patterns=[[patterns.names[code] for code in np.flatnonzero(subject_of.codes == one)] for one in ranked],
        priority=priority[ranked],
        is_scarce=episodes[ranked] < SCARCE_SHARE * len(trusted),
        episodes=episodes[ranked],
        events=events[ranked],
        videos=distinct_by_group(subjects[failed], corpus.video_id.codes[failed], size)[ranked],
        ade=ade[ranked],
        city=Coded(corpus.city.names, by_city.argmax(axis=1)[ranked]).to_arrow(),
        example_id=corpus.ids.take(examples[ranked]),
    )


def _believed(excess_m: np.ndarray, events: np.ndarray) -> np.ndarray:
    return excess_m * events / (events + DOUBT_EVENTS)


def _subjects(corpus: Corpus, patterns: Coded, trusted: np.ndarray, failed: np.ndarray, events: np.ndarray) -> Coded:
    """For each pattern, what one would set out to film: itself if its object doubles the error, or else its action."""
    size = len(patterns.names)
    action = np.zeros(size, int)
    action[patterns.codes] = corpus.meta_action.codes
    episodes = np.bincount(patterns.codes[trusted], minlength=size)
    total_m = np.bincount(patterns.codes[trusted], corpus.ade[trusted], size)
    others, others_m = (np.bincount(action, own)[action] - own for own in (episodes, total_m))
    ade, elsewhere_m = total_m / np.maximum(episodes, 1), others_m / np.maximum(others, 1)
    shown = distinct_by_group(patterns.codes[failed], events, size)
    matters = (shown >= MIN_EVENTS) & (_believed(ade - elsewhere_m, shown) >= elsewhere_m)
    subjects = np.where(matters, patterns.names, np.array(corpus.meta_action.names)[action])
    names, codes = np.unique(subjects, return_inverse=True)
    return Coded(names.tolist(), codes)
