"""The stage in a pass of the decoder: with a made-up walker and detector, and on real footage."""

import numpy as np
import pytest

from benchmarks.harness.faces import MAX_DETAIL, changed_share, detail_left, find_faces
from benchmarks.harness.stages import stored_images
from wildnav_data.perceive.blur import OBSCURED_PX, SMALL_THUMBNAIL_PX, THUMBNAIL_PX
from wildnav_data.perceive.vocabulary import URBAN
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.executor import SILENT
from wildnav_data.pipeline.local import ThreadExecutor
from wildnav_data.pipeline.runner import Shared, VideoRun, run_stages
from wildnav_data.pipeline.stage import Detector, Filter, VideoFile
from wildnav_data.pipeline.worker import THREADS
from wildnav_data.predict.video import resampled_frames
from wildnav_data.screen.spans import Span
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.anonymize import Anonymize, Jpegs, span_thumbnail
from wildnav_data.stages.pipelines import new_footage
from wildnav_data.stages.probe import Probe
from wildnav_data.video.files import file_version
from wildnav_format.images import decode_jpeg
from wildnav_format.objects import Detection, Detections
from wildnav_format.schema import Video
from wildnav_sim.encode import write_video

SECONDS, MISSED = 12, (3, 8)
"""With clips of four seconds, the last of one clip and the first of another."""
FIGURE = np.random.default_rng(0).integers(0, 256, (100, 30, 1), np.uint8).repeat(2, 0).repeat(2, 1)


def left_px(second):
    return 40 + 40 * second


def face(second):
    return np.array([left_px(second) + 20, 106, left_px(second) + 40, 128])


def render(second):
    rgb = np.full((360, 640, 3), 128, np.uint8)
    rgb[100:300, left_px(second) : left_px(second) + 60] = FIGURE
    return rgb


def is_bare(rgb, second):
    return detail_left(render(second), rgb, face(second)) > MAX_DETAIL


class Misses(Detector):
    name = "misses"
    batch_size = 3

    def process(self, footage, images):
        boxes = {
            one.second: (left_px(one.second) / 640, 100 / 360, (left_px(one.second) + 60) / 640, 300 / 360)
            for one in images
        }
        return [[] if second in MISSED else [Detection("person", 0.95, box)] for second, box in boxes.items()]


class Costly(Misses):
    name = "costly"
    is_costly = True


class DropsTheEnd(Filter):
    name, scope = "drops_the_end", "video"

    def run(self, footage):
        return [self.span(1, SECONDS, "")]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "a.mp4"
    write_video(path, (render(n // 2) for n in range(2 * SECONDS)), 2)
    return VideoFile(path, file_version(path))


@pytest.fixture
def build(video, tmp_path):
    def build(*stages, clip_s=60, **perceive):
        settings = resolve_settings({"video": {"clip_s": clip_s}, "perceive": perceive})
        pipeline = Probe, *(stages or [Misses]), Anonymize
        footage = new_footage(Video(video_id="v", source="a"), video, settings, Cache.at(str(tmp_path)), pipeline)
        with ThreadExecutor(2) as executor:
            return VideoRun(Shared(executor, SILENT), footage).run()

    return build


def jpegs_of(footage):
    return {t: jpeg for part in footage.load_all(Anonymize, Jpegs) for t, jpeg in part.items()}


def test_a_missed_head_is_covered_alike_wherever_the_clips_end(build):
    whole, kept = jpegs_of(build()), jpegs_of(build(keep_faces=True))
    assert [is_bare(decode_jpeg(kept[t]), t) for t in range(SECONDS)] == [True] * SECONDS
    assert [is_bare(decode_jpeg(whole[t]), t) for t in range(SECONDS)] == [False] * SECONDS
    cut = build(clip_s=4)
    assert jpegs_of(cut) == whole
    assert [list(part) for part in cut.load_all(Misses, Detections)] == np.arange(SECONDS).reshape(3, 4).tolist()


def test_cached_detections_and_more_threads_give_the_same_images(build):
    footage = build(clip_s=4)
    first = jpegs_of(footage)
    token = THREADS.set(4)
    for stale in (Misses, Anonymize), (Anonymize,):
        for clip in footage.clips:
            for kind in stale:
                footage.cache.store.delete_file(footage.entry(kind, clip).name)
            run_stages([*footage.stages(Misses), *footage.stages(Anonymize)], footage.at(clip))
        assert jpegs_of(footage) == first
    THREADS.reset(token)


def test_a_video_of_plans_covers_a_missed_head_too(build):
    frames = list(resampled_frames(build(clip_s=4), 1))
    assert [is_bare(frame.rgb, t) for t, frame in enumerate(frames)] == [False] * SECONDS


def test_what_a_costly_detector_skips_is_obscured_but_for_a_clear_thumbnail(build):
    footage = build(DropsTheEnd, Costly)
    jpegs = jpegs_of(footage)
    widths = {t: decode_jpeg(jpeg).shape[1] for t, jpeg in jpegs.items()}
    assert widths == {t: 640 if t in (0, 1, 6) else OBSCURED_PX for t in range(SECONDS)}

    # Screening may end the span elsewhere than the filter did.
    small = decode_jpeg(span_thumbnail(Span(4, SECONDS, "static_camera"), jpegs, footage.settings))
    original = render(6)[::2, ::2]
    assert small.shape[1] == THUMBNAIL_PX
    assert detail_left(original, small, face(6) / 2) < MAX_DETAIL
    assert detail_left(original, small, (face(6) + np.array([0, 100, 0, 100])) / 2) > 0.7
    rolled = decode_jpeg(span_thumbnail(Span(4, SECONDS, "not_upright"), jpegs, footage.settings))
    assert rolled.shape[1] == SMALL_THUMBNAIL_PX


def before_and_after(video, tmp_path, *layers):
    kept, stored = (
        stored_images(video, Cache.at(str(tmp_path)), *layers, {"perceive": {"keep_faces": keep}})[0]
        for keep in (True, False)
    )
    return [(decode_jpeg(kept[t]), decode_jpeg(stored[t])) for t in kept]


@pytest.mark.slow
@pytest.mark.parametrize("size_px", [640, 1280])
def test_the_faces_of_a_real_crowd_lose_their_features(footage, tmp_path, size_px):
    pytest.importorskip("deface")
    pairs = before_and_after(footage / "posed/crowd_sidewalk.mp4", tmp_path, {"video": {"picture_px": size_px}})
    left = [detail_left(before, after, box) for before, after in pairs for box in find_faces(before)]
    assert len(left) >= 3 and max(left) < MAX_DETAIL
    # The lowest third has the bodies and the way ahead.
    assert np.mean([changed_share(*(rgb[len(rgb) * 2 // 3 :] for rgb in pair)) for pair in pairs]) < 0.08


@pytest.mark.slow
def test_a_real_plate_is_erased_though_the_vocabulary_has_no_cars(footage, tmp_path):
    layer = {"perceive": {"vocabulary": [URBAN["dog"].model_dump()]}}
    pair = before_and_after(footage / "posed/kitti_00.mp4", tmp_path, layer)[13]
    before, after = (np.abs(np.diff(rgb[183:190, 36:78].astype(int), axis=1)).mean() for rgb in pair)
    assert after < before / 3
