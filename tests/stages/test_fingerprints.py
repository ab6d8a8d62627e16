"""What a change reruns."""

from operator import attrgetter

import pytest
from pydantic import BaseModel

from wildnav_data.pipeline import graph
from wildnav_data.pipeline.runner import DriverStage
from wildnav_data.screen.settings import ScreenSettings
from wildnav_data.settings import Settings, resolve_settings
from wildnav_data.stages.motion import EstimateMotion
from wildnav_data.stages.pipelines import RENDERED_WALK, ROBOT_LOG, VIDEO, footage_id
from wildnav_data.stages.track import Track
from wildnav_format.schema import Video

GEOMETRY = {"odometry", "thumbnails", "hash_thumbnails", "calibrate", "motion", "screen"}

# A fingerprint leaves out what is at its default. So a default may change only together with the stage's version, or
# caches and datasets would pass old results for new ones. A new setting is just added here.
DEFAULTS = {
    ("track", 1): {
        "video.overlap_s": 4,
        "reconstruct.rate_hz": 10,
        "reconstruct.pixels": 147456,
        "reconstruct.points": 500,
        "video.clip_s": 60,
    },
    ("rough_odometry", 2): {"video.clip_s": 60},
    ("prefilter", 1): {"screen.max_wait_s": 180},
    ("detect", 2): {
        "perceive.backend": "closed-set",
        "perceive.model": "facebook/detr-resnet-50",
        "perceive.precision": "auto",
        "perceive.size_px": None,
        "video.clip_s": 60,
        "video.picture_px": 640,
        "reconstruct.rate_hz": 10,
    },
    ("anonymize", 2): {
        "video.jpeg_quality": 85,
        "perceive.keep_faces": False,
        "perceive.blur_score": 0.2,
        "perceive.label_score": 0.9,
        "video.clip_s": 60,
        "video.picture_px": 640,
        "reconstruct.rate_hz": 10,
    },
    ("scene", 2): {
        "perceive.scene_model": "google/siglip-base-patch16-224",
        "perceive.precision": "auto",
        "video.clip_s": 60,
        "video.picture_px": 640,
        "reconstruct.rate_hz": 10,
    },
    ("odometry", 2): {"perceive.label_score": 0.9, "video.clip_s": 60},
    ("vlm_screen", 1): {
        "vlm_screen.enabled": False,
        "vlm_screen.prompt_version": 1,
        "teacher.model": "Qwen/Qwen3.6-27B",
        "teacher.attempts": 3,
    },
    ("reconstruct", 1): {
        "reconstruct.backend": "odometry",
        "reconstruct.learned.rate_hz": 5,
        "reconstruct.learned.pixels": 255000,
        "reconstruct.learned.pi3x.weights": "yyfz233/Pi3X",
        "reconstruct.learned.pi3x.window": 32,
        "reconstruct.learned.loger.variant": "LoGeR_star",
        "reconstruct.learned.loger.weights": "Junyi42/LoGeR",
        "reconstruct.learned.loger.window": 128,
        "video.clip_s": 60,
    },
    ("motion", 2): {"video.clip_s": 60},
    ("screen", 2): {
        "screen.max_error": 0.1,
        "screen.max_look_aside_deg": 45,
        "screen.max_slope_deg": 16,
        "screen.max_wait_s": 180,
        "screen.close_up_share": 0.45,
    },
    ("true_boxes", 1): {"video.clip_s": 60, "video.picture_px": 640, "reconstruct.rate_hz": 10},
}


def fingerprints(settings=None, **values):
    """Of the stages that are cached, and of the whole."""
    video, settings = Video(**{"video_id": "v", "source": "a"} | values), settings or resolve_settings()
    steps = graph.resolve(VIDEO, video, settings).items()
    cached = {name: step.fingerprint for name, step in steps if not isinstance(step.stage, DriverStage)}
    return cached | {"footage_id": footage_id(video, settings)}


def rerun(before, after):
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    assert ("footage_id" in changed) == bool(changed)
    return changed - {"footage_id"}


@pytest.mark.parametrize(
    ("layer", "values", "stages"),
    [
        ({"episodes": {"goal": "paper"}}, {"source": "b", "city": "Oslo", "given_split": "val"}, set()),
        ({}, {"given_camera_height_m": 1.2}, {"motion", "screen"}),
        ({}, {"platform": "drive"}, {*GEOMETRY}),
        ({}, {"given_gpx": "0123"}, {"read_gps", "screen"}),
        ({}, {"given_fov_deg": 70}, {"calibrate", "motion", "screen"}),
        ({"screen": {"max_error": 0.2}}, {}, {"screen"}),
        ({"perceive": {"keep_faces": True}}, {}, {"anonymize"}),
        ({"perceive": {"blur_score": 0.05}}, {}, {"anonymize"}),
        ({"perceive": {"blur_score": 0.6}}, {}, {"anonymize"}),
        ({"perceive": {"label_score": 0.5}}, {}, {"anonymize", *GEOMETRY}),
        ({"video": {"jpeg_quality": 50}}, {}, {"anonymize"}),
        ({"reconstruct": {"points": 300}}, {}, {"track", *GEOMETRY}),
        ({"perceive": {"detect": False}}, {}, {"detect", "anonymize", "scene", *GEOMETRY}),
        ({"perceive": {"scene_model": None}}, {}, {"scene", "screen"}),
    ],
)
def test_a_change_reruns_only_the_stages_after_it(layer, values, stages):
    assert rerun(fingerprints(), fingerprints(resolve_settings(layer), **values)) == stages


def test_a_new_version_of_a_stage_reruns_the_stages_after_it(monkeypatch):
    before = fingerprints()
    monkeypatch.setattr(EstimateMotion, "version", 999)
    assert rerun(before, fingerprints()) == {"motion", "screen"}


@pytest.mark.parametrize("screen", [{}, {"max_error": 0.2}])
def test_a_new_setting_reruns_nothing_until_it_is_used(monkeypatch, screen):
    class LaterScreenSettings(ScreenSettings):
        added: int = 1

    class LaterSettings(Settings):
        screen: LaterScreenSettings = LaterScreenSettings()

    before = fingerprints(resolve_settings({"screen": screen}))
    monkeypatch.setattr(graph, "_DEFAULTS", LaterSettings())
    assert fingerprints(LaterSettings(screen=screen)) == before
    assert rerun(before, fingerprints(LaterSettings(screen=screen | {"added": 2}))) == {"screen"}

    monkeypatch.setattr(Track, "reads", (*Track.reads, "screen.added"))
    assert fingerprints(LaterSettings(screen=screen)) == before
    assert rerun(before, fingerprints(LaterSettings(screen=screen | {"added": 2}))) == {"track", *GEOMETRY}


def defaults_read():
    defaults, table = Settings(), {}
    for kind in *VIDEO, *ROBOT_LOG, *RENDERED_WALK:
        stage, values = kind(resolve_settings({"reconstruct": {"backend": "loger"}})), {}  # which reads the most
        for name in graph.settings_read(stage):
            value = attrgetter(name)(defaults)
            values |= {f"{name}.{key}": each for key, each in value} if isinstance(value, BaseModel) else {name: value}
        if values:
            table[stage.name, stage.version] = values
    return table


def test_each_version_of_a_stage_stands_for_its_defaults():
    assert defaults_read() == DEFAULTS
