"""The real command, to and from S3."""

import io

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.cli.command import QUICK, wildnav
from tests.dataset.made import all_rows
from tests.reconstruct.truth import tum_rows
from tests.s3_server import KEY, SECRET
from tests.video.site import serving
from wildnav_data.io.store import Store
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

NAME = "a::[b]*/路 100%?.mp4"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A manifest, its video of two clips, and that video's poses."""
    folder = tmp_path_factory.mktemp("inputs")
    walk = Walk.generate(WalkSpec(2, 13, fov_deg=75, camera_height_m=1.5, width=384, height=216, fps=10, stops=False))
    write_walk(walk, folder / NAME)
    (folder / "poses.txt").write_text("\n".join(" ".join(map(str, row)) for row in tum_rows(walk, np.arange(130) / 10)))
    (folder / "list.csv").write_text(f"path,city,poses\n{NAME},Rome,./poses.txt\n", encoding="utf-8")
    (folder / "config.yaml").write_text("video: {clip_s: 7, overlap_s: 2}\nreconstruct: {pixels: 82944, points: 300}")
    return folder


def options(inputs):
    return "--fov", 75, "--camera-height", 1.5, "--config", inputs / "config.yaml", "--workers", 1


def uploaded(inputs, url):
    store = Store.at(url)
    for name in NAME, "poses.txt", "list.csv":
        store.put(f"in/{name}", (inputs / name).read_bytes(), via="part")
    return store


@pytest.mark.slow
def test_a_build_on_s3_gives_the_rows_of_a_local_one(inputs, s3, tmp_path):
    store, cache = uploaded(inputs, s3), ("--cache", f"{s3}/cache")
    wildnav("build", inputs / "list.csv", "--out", tmp_path, *QUICK, *options(inputs))
    wildnav("build", f"{s3}/in/list.csv", "--out", f"{s3}/data", *cache, *QUICK, *options(inputs))
    files = {name: store.read(f"data/{name}") for name in store.files("data")}
    rows = {n: pq.read_table(io.BytesIO(data)).to_pylist() for n, data in files.items() if n.endswith(".parquet")}
    assert rows == all_rows(tmp_path)
    assert any(name.startswith("episodes/") for name in rows)
    assert files["README.md"] == (tmp_path / "README.md").read_bytes()
    assert not any(word.encode() in data for word in (KEY, SECRET, s3) for data in files.values())
    assert "every invariant holds" in wildnav("verify", f"{s3}/data")

    wildnav("remove", f"{s3}/data", f"{s3}/in/{NAME}", *cache)
    assert not [name for name in store.files() if name.endswith(".parquet") or name.startswith("cache/stages/")]


@pytest.mark.slow
def test_a_rerun_on_s3_changes_no_file(inputs, s3):
    store = uploaded(inputs, s3)

    def build():
        wildnav("build", f"{s3}/in", "--out", f"{s3}/data", "--cache", f"{s3}/cache", *QUICK, *options(inputs))
        return {name: version.mtime_ns for name, version in store.files().items() if ".lock/" not in name}

    assert build() == build()


@pytest.mark.slow
def test_a_track_is_the_same_from_a_file_from_s3_and_from_the_web(inputs, s3, tmp_path):
    uploaded(inputs, s3)
    (tmp_path / "walk.mp4").write_bytes((inputs / NAME).read_bytes())
    with serving(tmp_path) as site:
        for index, video in enumerate([inputs / NAME, f"{s3}/in/{NAME}", f"{site.url}/walk.mp4?token=hush"]):
            out = "--out", tmp_path / f"{index}.csv", "--cache", f"{s3}/cache{index}"
            assert "hush" not in wildnav("track", video, *out, "--no-detect", *options(inputs))
    (poses,) = {path.read_text() for path in tmp_path.glob("*.csv")}
    assert len(poses.splitlines()) > 50
