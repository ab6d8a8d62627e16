from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wildnav_model.data.sampler import CHUNK, WINDOW_CHUNKS, Order

WINDOW = CHUNK * WINDOW_CHUNKS


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 40) | st.integers(WINDOW - 20, WINDOW + 20) | st.integers(1, 3 * WINDOW), st.integers(0, 99))
def test_each_epoch_has_every_episode_once(size, seed):
    order = Order([size], [1], seed)
    for epoch in range(2):
        assert sorted(order[epoch * size + offset][1] for offset in range(size)) == list(range(size))


def test_epochs_and_seeds_differ_and_a_position_needs_none_before_it():
    first, second = ([Order([5000], [1], 0)[start + offset] for offset in range(50)] for start in (0, 5000))
    assert first != second
    assert first != [Order([5000], [1], 1)[offset] for offset in range(50)]
    assert Order([5000], [1], 0)[5049] == second[-1]


def test_a_batch_comes_from_all_over_a_billion_episodes():
    episodes = [Order([10**9], [1], 0)[position][1] for position in range(32)]
    assert len({episode // 3600 for episode in episodes}) >= 24
    assert len({episode // 10**8 for episode in episodes}) >= 8


@pytest.mark.parametrize("weights", [(3, 1), (0.5, 0.5), (1, 1, 2)])
def test_every_batch_has_the_asked_shares_whatever_the_sizes(weights):
    order = Order([7, 5000, 300][: len(weights)], weights, 0)
    for start in range(0, 3200, 32):
        drawn = Counter(order[position][0] for position in range(start, start + 32))
        assert all(abs(drawn[index] - 32 * weight / sum(weights)) <= 1 for index, weight in enumerate(weights))


def test_a_weighted_set_is_used_up_before_it_repeats():
    order = Order([700, 5000], [1, 3], 0)
    drawn = [episode for source, episode in map(order.__getitem__, range(2800)) if source == 0]
    assert sorted(drawn) == list(range(700))
