"""Matching alone, on rendered images."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import duplicates as benchmark
from benchmarks.harness import copies
from benchmarks.harness.editing import player
from wildnav_data.dedup.duplicates import find_duplicates, find_replays
from wildnav_data.dedup.hashes import probes_of
from wildnav_data.dedup.index import Index
from wildnav_data.dedup.thumbnails import HEIGHT, WIDTH, Thumbnails
from wildnav_data.screen.spans import DUPLICATE, KEPT, Span, original_id
from wildnav_data.screen.verdicts import with_details
from wildnav_sim.encode import write_video
from wildnav_sim.spec import Wait, WalkSpec
from wildnav_sim.walk import Walk

SPEC = WalkSpec(1, 30, width=128, height=72, speed_mps=1.3, shake_deg=0.08, people_per_100m=0, stops=False)


@functools.cache
def images(spec):
    render = functools.cache(Walk.generate(spec).render)
    return lambda t: render(round(t, 2))


def film(*pieces, edits=()):
    """Pieces (image_at, start_s, end_s), joined by cuts."""
    frames = [rgb for piece in pieces for rgb in copies.edited(piece[0], piece[1], piece[2] - 0.01, 10, *edits)]
    cuts_s = np.cumsum([end_s - start_s for _, start_s, end_s in pieces])[:-1]
    return copies.query(zip(np.arange(len(frames)) / 10, frames, strict=True), cuts_s)


def tour(start_s, end_s):
    return images(SPEC), start_s, end_s


def elsewhere(start_s, end_s):
    return images(replace(SPEC, seed=5)), start_s, end_s


def replays(video):
    return find_replays(video, probes_of(video.thumbnails), copies.signature(video))


def told(span):
    """Its interval, and the one that it names."""
    words = span.detail.split()
    return span.start_s, span.end_s, float(words[-4]), float(words[-2])


@pytest.mark.parametrize(
    "edits",
    [(), (copies.watermarked, copies.graded), (copies.mirrored,), (copies.cropped,)],
    ids=lambda edits: "+".join(edit.__name__ for edit in edits),
)
def test_a_copy_trimmed_between_two_frames_is_a_duplicate_from_end_to_end(edits):
    (span,) = copies.duplicates(film(tour(2.45, 16.45), edits=edits), film(tour(0, 20)))
    assert told(span) == pytest.approx((0, 14, 2.45, 16.45), abs=0.11)
    assert (span.verdict, original_id(span)) == (DUPLICATE, copies.ORIGINAL_ID)


@pytest.mark.parametrize("speed", [0.9, 0.97, 1.04, 1.1])
def test_a_copy_at_another_speed_is_a_duplicate_from_end_to_end(speed):
    (span,) = copies.duplicates(film((lambda t: images(SPEC)(2 + speed * t), 0, 14)), film(tour(0, 20)))
    assert told(span) == pytest.approx((0, 14, 2, 2 + 14 * speed), abs=0.2)


def test_a_removed_video_is_recognised_through_a_wait_and_at_another_speed_and_no_other_is():
    waiting = images(replace(SPEC, script=(Wait(6, 12),), people_per_100m=20))
    removed = film((waiting, 0, 23))
    copy = film(elsewhere(0, 4), (lambda t: waiting(1.04 * t), 0, 22), elsewhere(4, 8), edits=[copies.watermarked])
    (span,) = copies.duplicates_of_removed(copy, removed)
    assert told(span) == pytest.approx((4, 26, 0, 22.9), abs=0.5)
    assert copies.duplicates_of_removed(film(elsewhere(0, 12)), removed) == []


def test_only_the_repeated_part_is_a_duplicate():
    (span,) = copies.duplicates(film(elsewhere(0, 4), tour(5.45, 14.45), elsewhere(4, 8)), film(tour(0, 20)))
    assert told(span) == pytest.approx((4, 12.9, 5.45, 14.35), abs=0.11)


def test_footage_between_two_duplicates_is_kept_where_the_original_has_a_gap():
    video, whole = film(tour(0, 8), elsewhere(0, 12), tour(20, 28)), copies.signature(film(tour(0, 28)))
    original = replace(whole, seconds=whole.seconds[(whole.seconds.t < 8) | (whole.seconds.t >= 20)])
    candidates = Index.of(original.video_id, original.seconds).candidates(probes_of(video.thumbnails))
    first, second = find_duplicates(video, candidates, lambda _: original, [])
    assert (first.start_s, first.end_s, second.start_s, second.end_s) == pytest.approx((0, 7.9, 20, 28), abs=0.11)


def test_a_longer_version_keeps_what_the_original_lacks():
    (span,) = copies.duplicates(film(tour(0, 20)), film(tour(4.45, 14.45)))
    assert told(span) == pytest.approx((4.45, 14.45, 0, 10), abs=0.16)


@pytest.mark.parametrize("how", ["3% faster", "another gait", "shakier", "20 cm aside"])
def test_another_walk_down_the_same_empty_street_is_no_duplicate(how):
    other, original = film((copies.other_walks(SPEC)[how].render, 0, 12)), film(tour(0, 12))
    candidates = Index.of(copies.ORIGINAL_ID, original.thumbnails.each_second()).candidates(probes_of(other.thumbnails))
    assert candidates or how == "shakier", "too unlike to test anything but the keys"
    assert copies.duplicates(other, original) == copies.duplicates(original, other) == []


def test_a_watermark_is_no_likeness():
    marks = [copies.watermarked]
    assert copies.duplicates(film(elsewhere(0, 8), edits=marks), film(tour(0, 20), edits=marks)) == []


@pytest.mark.parametrize("level", [3, 128])
def test_featureless_footage_duplicates_nothing_not_even_itself(level):
    noise = np.random.default_rng(0).integers(level - 3, level + 3, (300, 72, 128, 3), np.uint8)
    video = film((lambda t: noise[round(10 * t)], 0, 30))
    assert copies.duplicates(video, video) == replays(video) == []


def test_a_wait_is_no_replay_but_is_part_of_a_copy():
    waiting = images(replace(SPEC, script=(Wait(6, 12),), people_per_100m=20))
    original = film((waiting, 0, 23))
    assert replays(original) == []
    assert copies.duplicates(film((waiting, 13, 18)), film((waiting, 7, 12))) == []
    (span,) = copies.duplicates(film((waiting, 0.3, 22.3), edits=[copies.watermarked]), original)
    assert told(span) == pytest.approx((0, 22, 0.3, 22.3), abs=0.11)


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([(8.45, 16.45), (0, 20)], (0, 7.9, 16.45, 24.35)),
        ([(0, 20), (8.45, 16.45)], (20, 28, 8.45, 16.45)),
        ([(0, 10), (0, 10)], (10, 20, 0, 10)),
    ],
    ids=["preview", "recap", "loop"],
)
def test_of_two_showings_the_longer_shot_stays_and_else_the_first(pieces, expected):
    (span,) = replays(film(*(tour(*piece) for piece in pieces)))
    assert told(span) == pytest.approx(expected, abs=0.11)


@pytest.mark.parametrize("frames", [0, 1, 2, 35])
def test_a_video_too_short_for_two_hashes_has_no_duplicates(frames):
    whole = film(tour(0, 20))
    short = replace(whole, thumbnails=whole.thumbnails[:frames])
    assert copies.duplicates(short, whole) == copies.duplicates(whole, short) == replays(short) == []


def test_an_index_answers_alike_however_it_is_joined_packed_and_thinned():
    rng = np.random.default_rng(0)
    videos = {
        f"{number:016x}": Thumbnails(np.arange(length), rng.uniform(0, 255, (length, HEIGHT, WIDTH)).astype(np.float16))
        for number, length in [(2**64 - 1, 20), (7, 0), (1, 50), (2, 9)]
    }
    parts = [Index.of(*pair) for pair in videos.items()]
    joined = Index.unpack(Index.joined([Index.joined(parts[:2]), *parts[2:]]).pack())
    for at, (video, part) in enumerate(zip(videos.values(), parts, strict=True)):
        own = set(part.candidates(probes_of(video)))
        assert bool(own) == bool(len(video.t)) and set(joined.candidates(probes_of(video))) == own
        thinned = joined.only(np.arange(4) != at)
        assert np.array_equal(thinned.pack(), Index.joined(parts[:at] + parts[at + 1 :]).pack())


def test_duplicates_of_two_originals_in_a_row_each_get_their_span():
    duplicates = [Span(0, 4, DUPLICATE, "one"), Span(4, 9, DUPLICATE, "two")]
    assert with_details([Span(0, 9, DUPLICATE), Span(9, 30, KEPT)], duplicates) == [*duplicates, Span(9, 30, KEPT)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["posed/night_rain_alley.mp4", "walks/crosswalk_shaky.m4v"])
def test_a_copy_of_real_footage_with_bars_and_a_watermark(footage, tmp_path, name):
    frames = copies.edited(player(footage / name, 384, 30)[0], 1.35, 14, 24, copies.watermarked, copies.boxed)
    write_video(tmp_path / "copy.mp4", frames, 24)
    (span,) = copies.duplicates(benchmark.decoded(tmp_path / "copy.mp4"), benchmark.decoded(footage / name))
    assert told(span) == pytest.approx((0, 12.7, 1.35, 14), abs=0.2)
