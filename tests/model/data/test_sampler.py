import hashlib
from collections import Counter, defaultdict
from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wildnav_model.data.sampler import CHUNK, MIN_STREAMS, SAMPLERS, Sampler, WindowSampler
from wildnav_model.recipes.settings import TrainingSettings
from wildnav_model.training.loop import rank_keys

WINDOW = WindowSampler.chunk_size * WindowSampler.WINDOW_CHUNKS
each_version = pytest.mark.parametrize("kind", SAMPLERS.values())


def episodes(sampler, positions):
    return [sampler[position].episode for position in positions]


@each_version
@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    st.integers(1, 40) | st.integers(WINDOW - 20, WINDOW + 20) | st.integers(1, 3 * WINDOW),
    st.integers(0, 99),
    st.integers(1, 300),
)
def test_each_epoch_has_every_episode_once(kind, size, seed, batch_size):
    sampler = kind([size], [1], seed, batch_size)
    for epoch in range(2):
        assert sorted(episodes(sampler, range(epoch * size, (epoch + 1) * size))) == list(range(size))


@each_version
def test_epochs_and_seeds_differ_and_a_position_needs_none_before_it(kind):
    first, second = (episodes(kind([5000], [1], 0, 32), range(start, start + 50)) for start in (0, 5000))
    assert first != second
    assert first != episodes(kind([5000], [1], 1, 32), range(50))
    assert kind([5000], [1], 0, 32)[5049].episode == second[-1]


@each_version
def test_a_batch_comes_from_all_over_a_billion_episodes(kind):
    batch = episodes(kind([10**9], [1], 0, 32), range(32))
    assert len({episode // 3600 for episode in batch}) >= 24
    assert len({episode // 10**8 for episode in batch}) >= 8


@pytest.mark.parametrize("batch_size", [2, 48, 256])
def test_successive_batches_come_from_many_chunks_and_seldom_share_a_frame(batch_size):
    """After the first chunks of the epoch, which pairs of streams share."""
    drawn = np.sort(episodes(Sampler([10**6], [1], 0, batch_size), range(50_000, 50_000 + 2 * MIN_STREAMS)))
    assert len(set(drawn // CHUNK)) >= MIN_STREAMS
    assert np.mean(np.diff(drawn) < 5) < 0.08


def test_a_batch_of_a_small_set_covers_all_its_chunks():
    sampler = Sampler([8 * CHUNK], [1], 0, 16)
    for start in range(0, 8 * CHUNK, 16):
        assert len({episode // CHUNK for episode in episodes(sampler, range(start, start + 16))}) == 8


@each_version
@pytest.mark.parametrize("weights", [(3, 1), (0.5, 0.5), (1, 1, 2)])
def test_every_batch_has_the_asked_shares_whatever_the_sizes(kind, weights):
    sampler = kind([7, 5000, 300][: len(weights)], weights, 0, 32)
    for start in range(0, 3200, 32):
        drawn = Counter(sampler[position].source for position in range(start, start + 32))
        assert all(abs(drawn[index] - 32 * weight / sum(weights)) <= 1 for index, weight in enumerate(weights))


@each_version
@pytest.mark.parametrize("weights", [(1, 3), (5, 2), (1, 1)])
def test_a_weighted_set_is_used_up_before_it_repeats(kind, weights):
    keys = map(kind([700, 5000], weights, 0, 48).__getitem__, range(5600))
    drawn = [key.episode for key in keys if key.source == 0]
    assert sorted(drawn[:700]) == sorted(drawn[700:1400]) == list(range(700))


@pytest.mark.parametrize(("weights", "device_batch_size"), [([1], 4), ([1], 1), ([5, 2], 2)])
def test_sixteen_ranks_draw_from_different_chunks(weights, device_batch_size):
    training = TrainingSettings(batch_size=64, device_batch_size=device_batch_size)
    sampler, ranks_of = Sampler([10**6] * len(weights), weights, 0, 64), defaultdict(set)
    for rank in range(16):
        for key in chain.from_iterable(rank_keys(sampler, training, "far", range(2000, 2300), rank, 16)):
            ranks_of[key.source, key.episode // CHUNK].add(rank)
    assert len(ranks_of) > 200 and all(len(ranks) == 1 for ranks in ranks_of.values())


@pytest.mark.parametrize(("version", "digest"), [(1, "0a5f4a423de46563"), (2, "3e1514fba09bfc7a")])
def test_the_order_of_a_begun_run_never_changes(version, digest):
    """Version 1's digest is from wildnav 0.4.0. A different order needs a new version, or runs would resume wrongly."""
    sampler = SAMPLERS[version]([700, 5003], [1, 3], 7, 48)
    order = [sampler[position][:2] for position in range(15000)]
    assert hashlib.sha256(repr(order).encode()).hexdigest()[:16] == digest
