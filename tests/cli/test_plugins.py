"""Users' own stages through the real command: the example as an installed package, and a file named in the settings."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from tests.cli.command import snapshot, table, wildnav
from tests.ray_cluster import Node, ray_cluster

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples/image_quality"
OWN = """
import os
from pathlib import Path
from wildnav_data.plugin import *

class Gap(Filter):
    name = "gap"
    scope = "video"

    def run(self, footage):
        return [self.span(11.5, 13.5, "a secret")] if footage.info.duration_s > 20 else []

class Bollards(Detector):
    name = "bollards"
    resources = Resources(gpus=0.5)
    batch_size = 3

    class Options(StageSettings):
        category: str = "bollard"

    def setup(self):
        with Path(os.environ["LOADS"]).open("a") as file:
            file.write("loaded\\n")

    def detect(self, images):
        return [[Detection(self.options.category, 1.0, (0.6, 0.55, 0.63, 0.8))] for _ in images]

class Broken(ImageFilter):
    name = "broken"

    def reject(self, rgb):
        rgb[0] = 0

class Circular(Filter):
    name = "circular"
    inputs = (Screen,)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment in which the example is installed."""
    folder = tmp_path_factory.mktemp("example")
    options = "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", folder / "site"
    source = shutil.copytree(EXAMPLE, folder / "source")
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")]))}


def build(built, settings, *options, **how):
    (config := built.root / "own.yaml").write_text(settings)
    return built.build(built.videos, "--config", config, *options, **how)


def cached(built, stage):
    return {path: time for path, time in snapshot(built.cache).items() if path.parent.name.startswith(f"{stage}-")}


def sharpness(built, monkeypatch):
    monkeypatch.chdir(built.data)  # its path is no pattern
    return duckdb.sql("SELECT video_id, t, sharpness FROM 'tables/sharpness/*.parquet' ORDER BY ALL").fetchall()


def test_the_example_is_cached_timed_and_inherited_like_our_own_stages(built, reference, installed, monkeypatch):
    odometry = cached(built, "odometry")
    output = build(built, "stages: {sharpness: , too_dark: }", env=installed)
    assert "changed stages" in output and odometry and cached(built, "odometry") == odometry
    frames = table(built.rows(), "frames")
    assert frames == table(reference.rows(), "frames")
    rows = sharpness(built, monkeypatch)
    assert [row[:2] for row in rows] == [(frame["video_id"], frame["t"]) for frame in frames]
    assert min(row[2] for row in rows) > 0
    assert "every invariant holds" in wildnav("verify", built.data)

    assert "2 up to date" in built.build(built.videos, env=installed)
    assert "No stage is called sharpness" in built.build(built.videos, status=2)

    annotated = cached(built, "sharpness")
    assert "too_dark" in build(built, "stages: {too_dark: {min_brightness: 256}}", env=installed).partition("Time:")[2]
    spans = {(span["verdict"], span["detail"]) for span in table(built.rows(), "spans")}
    assert spans == {("filtered", "a filter of your own dropped it (too_dark: too dark to steer by)")}
    assert cached(built, "sharpness") == annotated and not table(built.rows(), "tables")

    build(built, "stages: {too_dark: false, sharpness: no}")
    assert built.rows() == reference.rows()


@pytest.mark.skipif(sys.platform != "linux", reason="Ray has clusters only on Linux")
def test_the_example_gives_the_same_rows_on_ray(built, installed, monkeypatch):
    local = type(built)(shutil.copytree(built.root, built.root.with_name("local")))
    build(local, "stages: {sharpness: , too_dark: }", env=installed)
    with ray_cluster(Node(cpus=2, env=installed)) as cluster:
        build(built, "stages: {sharpness: , too_dark: }", "--ray", cluster.address, env=installed | cluster.env)
    assert built.rows() == local.rows() and sharpness(built, monkeypatch)


def test_a_filter_and_a_detector_from_a_file(built):
    (built.root / "own stages.py").write_text(OWN)
    env, settings = {"LOADS": str(built.root / "loads")}, "plugins: own stages.py\nstages: {gap: , bollards: }"
    build(built, settings, "--device", "cpu", env=env)
    rows = built.rows()
    (gap,) = (span for span in table(rows, "spans") if span["verdict"] == "filtered")
    assert (gap["start_s"], gap["end_s"]) == pytest.approx((11.5, 13.5), abs=0.15) and "gap: a secret" in gap["detail"]
    assert {tuple(seen["category"] for seen in frame["objects"]) for frame in table(rows, "frames")} == {("bollard",)}
    assert (built.root / "loads").read_text() == "loaded\n"
    stored = json.loads((built.data / "dataset.json").read_text())["settings"]
    assert stored["stages"] == {"bollards": {"category": "bollard"}, "gap": {}} and "own stages" not in str(stored)

    (built.root / "own stages.py").write_text(OWN.replace("11.5, 13.5", "12.5, 13.5"))
    build(built, settings, "--device", "cpu", env=env)
    (gap,) = (span for span in table(built.rows(), "spans") if span["verdict"] == "filtered")
    assert gap["start_s"] == pytest.approx(12.5, abs=0.15)


def test_a_dataset_cannot_make_a_build_import_code(built):
    (built.root / "trap.py").write_text("open(__file__ + '.ran', 'w')")
    description = json.loads((built.data / "dataset.json").read_text())
    description["settings"] |= {"plugins": [str(built.root / "trap.py")], "stages": {"trap": {}}}
    (built.data / "dataset.json").write_text(json.dumps(description))
    assert "No stage is called trap" in built.build(status=2)
    assert not (built.root / "trap.py.ran").exists()


@pytest.mark.parametrize(
    ("stages", "words"),
    [
        ("{circular: }", "need each other's results"),
        ("{bollards: {categry: bin}}", "did you mean category?"),
        ("{gap: 7}", "takes its options, or false"),
        ("{track: }", "one of wildnav's"),
        ("{gaps: }", "known: bollards, broken, circular, gap"),
    ],
)
def test_wrong_stages_are_refused_before_any_work(built, stages, words):
    (built.root / "own.py").write_text(OWN)
    before = snapshot(built.data)
    assert words in build(built, f"plugins: [own.py]\nstages: {stages}", status=2)
    assert snapshot(built.data) == before


def test_a_stage_that_fails_is_named_and_the_published_rows_stay(built, reference):
    (built.root / "own.py").write_text(OWN)
    env = {"LOADS": str(built.root / "loads")}
    output = build(built, "plugins: [own.py]\nstages: {bollards: {category: yeti}}", "--device=cpu", status=1, env=env)
    assert "found a 'yeti', which perceive.vocabulary lacks" in output
    output = build(built, "plugins: [own.py]\nstages: {bollards: false, broken: }", status=1)
    assert "the stage broken of" in output and "in reject" in output and "read-only" in output
    assert built.rows() == reference.rows()
