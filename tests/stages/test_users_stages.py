"""Users' own stages, with their natural variations and mistakes, run in threads on a tiny video."""

import pickle
import sys
import textwrap
import threading
from dataclasses import replace

import numpy as np
import pytest

from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.executor import SILENT
from wildnav_data.pipeline.local import ThreadExecutor
from wildnav_data.pipeline.plugins import source_digest
from wildnav_data.pipeline.runner import DriverStage, Shared, VideoRun, run_stages
from wildnav_data.pipeline.stage import Detector, Stage, VideoFile
from wildnav_data.pipeline.worker import THREADS
from wildnav_data.stages.annotate import Annotator
from wildnav_data.stages.anonymize import Anonymize
from wildnav_data.stages.detect import confident_detections
from wildnav_data.stages.pipelines import checked_settings, new_footage
from wildnav_data.stages.probe import Probe
from wildnav_data.video.files import file_version
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.schema import Video
from wildnav_sim.encode import write_video

HEADER = "import time\nimport numpy as np\nimport pyarrow as pa\nfrom wildnav_data.plugin import *\n"
BASE = {"video": {"clip_s": 6}, "perceive": {"detect": False, "keep_faces": True}}
ANNOTATOR = "schema = pa.schema([('n', pa.int32())])\n"
SECONDS = 12


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Each second is brighter than the last."""
    path = tmp_path_factory.mktemp("video") / "a.mp4"
    write_video(path, (np.full((48, 64, 3), 20 * (n // 2), np.uint8) for n in range(2 * SECONDS)), 2)
    return VideoFile(path, file_version(path))


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Writes a plugin's file, and returns the layer that names it."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(code, stem="own"):
        (path := tmp_path / f"{stem}.py").write_text(HEADER + textwrap.dedent(code))
        return {"plugins": [str(path)]}

    yield write
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)
    source_digest.cache_clear()


@pytest.fixture
def footage_of(video, tmp_path):
    def footage(*layers, pipeline=(Probe, Anonymize)):
        settings = checked_settings(BASE, *layers)
        return new_footage(Video(video_id="v", source="a"), video, settings, Cache.at(str(tmp_path)), pipeline)

    return footage


def run(footage, **how):
    with ThreadExecutor(2) as executor:
        return VideoRun(Shared(executor, SILENT), footage, **how).run()


def mine(base, body):
    return f"class Mine({base}):\n    name = 'mine'\n" + textwrap.indent(body, "    ")


ON = {"stages": {"mine": {}}}


@pytest.mark.parametrize(
    ("base", "body", "words"),
    [
        ("Filter", "scope = 'Video'", '"clip" or "video"'),
        ("Filter", "inputs = [Screen]", "tuple of stages"),
        ("Filter", "inputs = ('screen',)", "tuple of stages"),
        ("Filter", "resources = {'gpus': 1}", "to be a Resources"),
        ("Filter", "resources = Resources(teacher=True)", "unexpected keyword argument 'teacher'"),
        ("Filter", "class Options: limit = 1", "subclass of StageSettings"),
        ("Filter", "class Options(StageSettings): limit: int", "limit: Field required"),
        ("Filter", "def __init__(self): pass", "load a model in `setup`"),
        ("Detector", "scope = 'video'", "no `scope` but the clip"),
        ("Detector", "batch_size = 0", "1 or more"),
        ("Annotator", "schema = {'n': int}", "pyarrow `schema`"),
        ("Annotator", "schema = pa.schema([('t', pa.int32())])", "leave `t` and `video_id` out"),
        ("Anonymize", "", "must be a filter, a detector or an annotator"),
    ],
)
def test_a_wrong_declaration_is_refused_before_any_work(plugin, base, body, words):
    with pytest.raises(UsageError, match=words):
        checked_settings(plugin(mine(base, body)), ON)


@pytest.mark.parametrize(
    ("base", "body", "words"),
    [
        ("Filter", "def run(self, f): pass", "gave None, and must give a list of self.span"),
        ("Filter", "def run(self, f): return [(1, 2)]", "must give a list of self.span"),
        ("Filter", "def run(self, f): return [self.span(0, 1, '')]", r'its clip \(6 to 12 s\).*scope = "video"'),
        ("Filter", "scope = 'video'\ndef run(self, f): return [self.span(2, 1, '')]", "from 2 to 1 s, which is empty"),
        ("Filter", "scope = 'video'\ndef run(self, f): return [self.span(2e3, 3e3, '')]", "outside the video"),
        ("ImageFilter", "def reject(self, rgb): return rgb.mean() < 50", "must give a reason in words"),
        ("Detector", "def detect(self, images): return []", "0 lists for 1 images"),
        ("Detector", "def detect(self, images): return [Detection('car', 1, (0, 0, 1, 1))]", "for each image"),
        ("Annotator", ANNOTATOR + "def run(self, f): return [{'t': 1, 'n': 1}]", "t = 1, outside its clip"),
        ("Annotator", ANNOTATOR + "def run(self, f): return [{'t': f.clip.start_s + 0.5, 'n': 1}]", "whole number"),
        ("Annotator", ANNOTATOR + "def run(self, f): return [{'t': f.clip.start_s, 'n': 1.5}]", "n = 1.5"),
        ("Annotator", ANNOTATOR + "def run(self, f): return [{'t': f.clip.start_s, 'n': 'a'}]", "not fit its schema"),
        ("Annotator", ANNOTATOR + "def run(self, f): return [{'n': 1}]", r"must give \['t', 'n'\]"),
    ],
)
def test_a_wrong_result_is_refused_and_not_cached(plugin, footage_of, base, body, words):
    footage = footage_of(plugin(mine(base, body)), ON)
    for _ in range(2):
        with pytest.raises(SourceError, match=f"the stage mine .*{words}"):
            run(footage)


def test_stages_may_span_files_read_each_other_and_give_arrays(plugin, footage_of):
    first = """
        class Colour(Annotator):
            name, scope, schema = "colour", "video", pa.schema([("rgb", pa.list_(pa.float32()))])

            def run(self, footage):
                for t, rgb in self.images(footage):
                    yield {"t": np.int64(t), "rgb": rgb.mean(axis=(0, 1))}

        class Cars(Detector):
            name = "cars"

            def detect(self, images):
                return [[Detection("car", np.float32(1), np.array([0, 0, 0.5, 0.5]))] for _ in images]
    """
    second = """
        from first import Colour

        class Dark(Filter):
            name, scope, inputs = "dark", "video", (Colour,)

            def run(self, footage):
                return [self.span(r["t"], r["t"] + 1, "") for r in footage.load(Colour, list[dict]) if r["rgb"][0] < 30]
    """
    both = {"plugins": plugin(first, "first")["plugins"] + plugin(second, "second")["plugins"]}
    with pytest.raises(UsageError, match="reads Colour, which `stages` must list too"):
        footage_of(both, {"stages": {"dark": {}}})
    footage = run(footage_of(both, {"stages": {"colour": {}, "dark": {}, "cars": {}}}))
    (colour,) = footage.stages(Annotator)
    assert colour.table(footage, {1, 11})["rgb"].to_pylist() == [pytest.approx([v] * 3, abs=5) for v in (20, 220)]
    assert [(span.start_s, span.end_s) for span in footage.dropped()] == [(0, 1), (1, 2)]
    assert confident_detections(footage, 0, 1)[0][0].box == (0, 0, 0.5, 0.5)


def test_two_stages_of_one_name_are_refused(plugin):
    files = [plugin(mine("Filter", ""), stem)["plugins"][0] for stem in ("first", "second")]
    with pytest.raises(UsageError, match="Two stages are called mine"):
        checked_settings({"plugins": files}, ON)


def test_a_stage_that_a_plugin_only_imports_is_found_and_follows_its_own_file(plugin, footage_of):
    plugin(mine("Filter", ""), "inner")
    footage = footage_of(plugin("from inner import Mine"), ON)
    sent = pickle.dumps(footage.steps["mine"].stage)
    assert pickle.loads(sent).name == "mine"
    plugin(mine("Filter", "edited = True"), "inner")
    source_digest.cache_clear()  # as in a worker that starts now
    with pytest.raises(SourceError, match="changed during the run"):
        pickle.loads(sent)


def test_options_are_recorded_alike_each_time_and_a_lost_one_is_forgotten(plugin):
    body = "class Options(StageSettings):\n    words: set[str] = set('hgfedcba')\n    weights: Path"
    layer = plugin("from pathlib import Path\n" + mine("Filter", body))
    stored = {"stages": {"mine": {"weights": "w.pt", "lost": 1}}}
    assert checked_settings(layer, inherited=[stored]).stages["mine"] == {"words": list("abcdefgh"), "weights": "w.pt"}
    with pytest.raises(UsageError, match="lost is unknown"):
        checked_settings(layer, stored)


def test_a_detector_is_checked_again_against_another_vocabulary(plugin, footage_of):
    layer = plugin(mine("Detector", ""))
    before = footage_of(layer, ON)
    fewer = before.settings.perceive.vocabulary.model_dump()[:-1]
    after = footage_of(layer, ON, {"perceive": {"vocabulary": fewer}})
    assert after.stages(Detector) and after.steps["mine"].fingerprint != before.steps["mine"].fingerprint


def test_an_image_stage_sees_a_clip_in_order_however_many_threads_there_are(plugin, footage_of):
    code = """
        class Slow(ImageFilter):
            name, is_thread_safe = "slow", True

            def reject(self, rgb):
                time.sleep(0.1 if rgb.mean() < 10 else 0)

        class Watching(ImageFilter):
            name, seen = "watching", []

            def reject(self, rgb):
                self.seen.append(round(rgb.mean() / 20))
    """
    footage = footage_of(plugin(code), {"stages": {"slow": {}, "watching": {}}})
    footage = replace(footage, known_info=run_stages(footage.stages(Probe), footage)[0])
    stages, token = [footage.steps[name].stage for name in ("slow", "watching")], THREADS.set(4)
    run_stages(stages, footage.at(footage.clips[0]))
    THREADS.reset(token)
    assert stages[1].seen == list(range(6))


def test_other_stages_go_on_and_are_reported_while_the_driver_waits(footage_of):
    began, ended = threading.Event(), threading.Event()

    class Waiting(DriverStage):
        name = "waiting"

        def coordinate(self, run):
            began.set()
            assert ended.wait(30)

    class First(Stage):
        name, scope = "first", "video"

        def run(self, footage):
            return began.wait(30)

    class Second(First):
        name, inputs = "second", (First,)

    footage = footage_of(pipeline=(Probe, Waiting, First, Second))
    run(footage, on_progress=lambda progress: progress[:2] == ("second", 1) and ended.set())
    assert footage.load(Second, bool)
