"""The filter that runs before costly models, against the screening that runs after them."""

from dataclasses import fields
from types import SimpleNamespace

import numpy as np
import pytest

from tests.cli.command import table, wildnav
from tests.dataset.made import all_rows
from tests.perceive import tiny_grounding_dino as tiny
from tests.reconstruct.learned.stand_in import numbered, true_geometry, write_stand_in
from tests.reconstruct.walks import make_walk
from tests.teacher.server import Teacher
from wildnav_data.io.entry import Entry
from wildnav_data.perceive.blur import OBSCURED_PX
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.scan import skipped_seconds
from wildnav_data.reconstruct.motion import Break, ClipMotion, Motion
from wildnav_data.screen.settings import ScreenSettings
from wildnav_data.screen.spans import DUPLICATE, KEPT, Span
from wildnav_data.screen.verdicts import screen_video, useless_spans
from wildnav_data.stages.anonymize import Jpegs
from wildnav_data.stages.ground import whole_seconds
from wildnav_data.video.clips import Clip
from wildnav_format.camera import Lens
from wildnav_format.images import decode_jpeg
from wildnav_format.objects import Detections
from wildnav_sim.encode import write_video

SETTINGS = ScreenSettings(max_wait_s=5)
HEIGHT_M = 1.5


def random_video(rng):
    """A minute's motion at a variable frame rate, with shots and waits of about the lengths that decide."""
    t = np.cumsum(rng.choice([0.03, 0.1, 0.1, 0.1, 0.45], 400))
    still = np.searchsorted(np.cumsum(rng.uniform(4, 11, 20)), t) % 3 == rng.integers(3)
    motion = Motion(*(np.zeros((len(t), 4) if field.name == "lens" else len(t)) for field in fields(Motion)))
    motion.t[:], motion.step_s[:], motion.flat_ahead[:] = t, np.diff(t, prepend=t[0]), 1
    motion.step_forward[:] = motion.step_s * ~still * 0.05 * np.minimum(_from_stop_s(t, still) * 20, 16)
    motion.lens[:] = Lens.from_fov(16 / 9, 70, 0).parameters
    breaks = np.zeros(len(t), np.uint8)
    starts = np.searchsorted(t, np.cumsum(rng.choice([3, 8, 9, 10, 25], 20) + rng.uniform(-0.3, 0.3, 20)))
    breaks[starts[starts < len(t)]], breaks[0] = Break.CUT, Break.LOST
    values = {field.name: getattr(motion, field.name) for field in fields(Motion)}
    motion = Motion(**values | {"breaks": breaks, "still": still, "levelled": np.ones(len(t), bool)})
    return motion, t[-1] + rng.uniform(0.01, 0.6)


def _from_stop_s(t, still):
    return np.abs(t[:, None] - t[still]).min(axis=1)


def kept_seconds(motion, duration_s, dropped=()):
    _, spans = screen_video([ClipMotion(16 / 9, motion, [])], duration_s, "walk", HEIGHT_M, SETTINGS, dropped)
    return {t for span in spans if span.verdict == KEPT for t in whole_seconds(span)}


def test_it_drops_nothing_that_screening_would_keep():
    rng, verdicts, kept_s = np.random.default_rng(0), set(), 0
    for _ in range(60):
        motion, duration_s = random_video(rng)
        dropped = useless_spans(motion.t, motion.breaks, motion.still, duration_s, SETTINGS.max_wait_s)
        kept = kept_seconds(motion, duration_s)
        assert kept == kept_seconds(motion, duration_s, dropped)
        verdicts |= {span.verdict for span in dropped}
        kept_s += len(kept)
    assert verdicts == {"static_camera", "too_short"} and kept_s > 500


def test_no_second_that_a_costly_stage_skips_is_kept():
    rng, skipped_s, kept_s = np.random.default_rng(1), 0, 0
    for _ in range(60):
        motion, duration_s = random_video(rng)
        starts = [0, rng.integers(duration_s), rng.uniform(0, duration_s), duration_s - rng.uniform(0, 2)]
        dropped = [
            Span(start_s, min(start_s + rng.choice([0.2, 1, 1.5, 2, 6]), duration_s), DUPLICATE) for start_s in starts
        ]
        clip, info = Clip(0, 0, duration_s, 0, duration_s), SimpleNamespace(duration_s=duration_s)
        skipped = skipped_seconds(SimpleNamespace(clip=clip, info=info, dropped=dropped.copy))
        kept = kept_seconds(motion, duration_s, dropped)
        assert not skipped & kept
        skipped_s, kept_s = skipped_s + len(skipped), kept_s + len(kept)
    assert skipped_s > 100 and kept_s > 300


@pytest.mark.slow
def test_costly_models_see_only_a_thumbnail_of_a_duplicate_short_shot_or_fixed_camera(tmp_path):
    walk, short, fixed = (make_walk(seed, 15, width=384, height=216, stops=False) for seed in (1, 31, 32))
    shots = [*walk.frames(), *(short.render(t) for t in short.frame_times[:60]), *[fixed.render(0)] * 100]
    frames = list(numbered(SimpleNamespace(frames=lambda: map(np.copy, shots))))
    (videos := tmp_path / "videos").mkdir()
    write_video(videos / "a.mp4", frames, 10)
    write_video(videos / "b.mp4", frames[:140], 10)
    options, env = write_stand_in(
        tmp_path,
        true_geometry(walk),
        np.zeros(40),
        most_frames=20,
        video={"clip_s": 10, "overlap_s": 2, "picture_px": 384},
        reconstruct={"pixels": 82944, "points": 300},
        # The tiny detector's crowds would otherwise be close-ups.
        perceive={
            "model": str(tiny.save(tmp_path / "model")),
            "size_px": 320,
            "label_score": 0.99,
            "scene_model": None,
        },
        vlm_screen={"enabled": True},
    )
    with Teacher() as teacher:
        places = "--out", tmp_path / "data", "--cache", tmp_path / "cache", "--teacher", teacher.url
        # One after the other: in one run, the copy could reach the models before its original is scanned.
        for name in "a.mp4", "b.mp4":
            wildnav("build", videos / name, *places, *options, "--workers", 1, env=env)
    rows, cache = all_rows(tmp_path / "data"), Cache.at(str(tmp_path / "cache"))
    ids = {row["source"].rpartition("/")[2]: row["video_id"] for row in table(rows, "videos")}

    def verdicts(name):
        spans = [span for span in table(rows, "spans") if span["video_id"] == ids[name]]
        return [span["verdict"] for span in spans if span["end_s"] - span["start_s"] > 1]

    def cached(name, stage, kind):
        files = (tmp_path / "cache" / "stages" / ids[name]).glob(f"{stage}-*/*")
        entries = (Entry(cache.store, file.relative_to(tmp_path / "cache").as_posix()) for file in files)
        return {t: value for entry in entries for t, value in entry.load(kind).items()}

    assert (verdicts("a.mp4"), verdicts("b.mp4")) == ([KEPT, "too_short", "static_camera"], [DUPLICATE])
    detected = {name: cached(name, "detect", Detections).keys() for name in ids}
    # 17, 26 and 7 are the middles of the dropped spans, for their thumbnails.
    assert detected == {"a.mp4": {*range(16), 17, 20, 21, 26}, "b.mp4": {7}}
    assert {(row["video_id"], row["t"]) for row in table(rows, "frames")} == {(ids["a.mp4"], t) for t in range(15)}
    for name, seconds in ("a.mp4", 31), ("b.mp4", 14):
        widths = {t: decode_jpeg(jpeg).shape[1] for t, jpeg in cached(name, "anonymize", Jpegs).items()}
        assert widths == {t: 384 if t in detected[name] else OBSCURED_PX for t in range(seconds)}

    published = {row["image"]["bytes"] for row in table(rows, "frames")}
    screenings = [request for request in teacher.requests if request.is_screening]
    assert {image for request in teacher.requests for image in request.images} == published and len(screenings) == 2
    # The copy's frames have the walk's numbers, so its first would be there twice.
    posed = list(map(int, (tmp_path / "log").read_text().replace("loaded", "").split()))
    assert (posed.count(0), max(posed)) == (1, 149)
