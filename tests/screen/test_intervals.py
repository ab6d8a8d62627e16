import numpy as np

from wildnav_data.screen.spans import KEPT, Span
from wildnav_data.screen.verdicts import credited, steps_within


def test_an_interval_takes_exactly_the_steps_that_overlap_it():
    rng = np.random.default_rng(0)
    for _ in range(300):
        t = np.sort(rng.choice(40, 15, replace=False)) / 2
        start_s, end_s = np.sort(rng.choice(44, 2, replace=False)) / 2
        taken = np.zeros(len(t), bool)
        taken[steps_within(t, Span(start_s, end_s, "doorway"))] = True
        assert (taken[1:] == ((t[:-1] < end_s) & (t[1:] > start_s))).all()


def test_only_the_spans_that_an_interval_caused_name_it():
    spans = [Span(0, 2, "stairs", "steps"), Span(2, 20, KEPT), Span(20, 23, "stairs", "steps")]
    details = [span.detail for span in credited(spans, [Span(20.5, 22.5, "stairs", "seen")])]
    assert details == ["steps", "", "steps (seen)"]
    twice = [Span(20, 21, "stairs", "seen"), Span(22, 23, "stairs", "seen")]
    assert credited(spans, twice)[2].detail == "steps (seen)"
