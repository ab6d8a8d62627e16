"""The report's folder, and what it refuses."""

# ruff: noqa: F811

import contextlib
import os
import shutil
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.cli.command import wildnav
from tests.dataset.made import ID, OTHER_ID, MadeWalk, new_dataset, walk
from tests.dataset.test_verify import unfinish
from tests.longtail.mined import reseal
from tests.report.reports import contents, data_file, report
from tests.s3_server import SECRET, s3, s3_server  # noqa: F401
from wildnav_data.io.store import Store
from wildnav_data.report.sql import Paths


@pytest.fixture
def data(tmp_path):
    for video_id in ID, OTHER_ID:
        MadeWalk(walk(video_id).video, 30).publish(new_dataset(tmp_path / "data"))
    return tmp_path / "data"


def predict(data, path):
    episodes = pq.read_table(data / "episodes")
    errors = {"ade": [0.0] * len(episodes), "fde": [0.0] * len(episodes)}
    pq.write_table(pa.table({"episode_id": episodes["episode_id"], "waypoints": episodes["future"], **errors}), path)
    return path


def test_a_rebuilt_report_keeps_nothing_of_a_removed_video_and_all_of_the_users(data, tmp_path):
    out, predictions = tmp_path / "report", predict(data, tmp_path / "said.parquet")
    report(data, "--out", out, "--predictions", predictions)
    assert any(name.startswith(f"pictures/{ID}") for name in contents(out))
    (out / "pictures/holiday.jpg").write_bytes(b"mine")
    wildnav("remove", data, ID)
    report(data, "--out", out, "--predictions", predictions)
    assert not [name for name, held in contents(out).items() if ID in name or ID.encode() in held]
    assert (out / "pictures/holiday.jpg").read_bytes() == b"mine"
    assert data_file(out, "summary")["policies"][0]["removed"] == 6


def test_other_peoples_files_are_never_replaced_or_deleted(data, tmp_path):
    out = tmp_path / "report"
    out.mkdir()
    (out / "index.html").write_text("mine")
    assert "holds other files (index.html)" in report(data, "--out", out, status=2)
    assert contents(out) == {"index.html": b"mine"}
    assert "not a local folder" in report(data, "--out", out / "index.html", status=2)
    assert "holds other files" in report(data, "--out", data, status=2)
    assert "among the dataset's tables" in report(data, "--out", data / "episodes/report", status=2)

    (out / "index.html").rename(tmp_path / "precious")
    report(data, "--out", out, "--sample", 1)
    with (out / ".wildnav-report/files.txt").open("a") as listing:
        listing.write(f"../precious\n{tmp_path / 'precious'}\n")
    report(data, "--out", out, "--sample", 1)
    assert (tmp_path / "precious").read_text() == "mine"

    MadeWalk(walk("a" * 16).video, 30).publish(new_dataset(data))
    (out / f"pictures/{'a' * 16}-000004.jpg").write_text("mine")
    before = contents(out)
    assert "is not the report's" in report(data, "--out", out, status=2)
    assert contents(out) == before


def test_a_damaged_dataset_is_named_and_leaves_the_earlier_report(data, tmp_path):
    report(data, "--out", tmp_path / "report")
    before = contents(tmp_path / "report")
    (data / f"frames/{ID}.parquet").write_bytes(bytes((data / f"frames/{ID}.parquet").stat().st_size))
    assert f"frames/{ID}.parquet cannot be read" in report(data, "--out", tmp_path / "report", status=1)
    assert contents(tmp_path / "report") == before


def test_an_id_in_someones_dataset_cannot_lead_out_of_the_folder(data, tmp_path):
    (path,) = data.glob(f"episodes/*/{ID}.parquet")
    table = pq.ParquetFile(path).read()
    ids = pa.array([f"../../../../../escaped-{t}" for t in range(len(table))])
    pq.write_table(table.set_column(table.column_names.index("episode_id"), "episode_id", ids), path)
    reseal(path)
    assert "cannot name a file" in report(data, "--out", tmp_path / "report", status=1)
    assert not list(tmp_path.rglob("escaped*"))


def test_an_unfinished_video_is_left_out_of_the_figures_and_the_query(data, tmp_path):
    unfinish(data, ID)
    report(data, "--out", tmp_path / "report")
    summary = data_file(tmp_path / "report", "summary")
    with contextlib.chdir(tmp_path):
        found = duckdb.sql(f"{summary['query']['select']} WHERE {summary['query']['conditions'][0]}").fetchall()
    assert len(found) == summary["totals"]["episodes"] == 6
    assert "Unfinished" in summary["notices"][0]


def test_files_of_another_dataset_or_build_are_refused_before_anything_is_written(data, study, tmp_path):
    out = "--out", tmp_path / "report"
    assert "from another dataset" in report(data, *out, "--predictions", study.predictions, status=2)
    assert "from another dataset" in report(data, *out, "--tail", study.tail, status=2)
    assert "no mined tail" in report(data, *out, "--tail", data, status=2)
    assert "as predictions" in report(data, *out, "--predictions", data / "README.md", status=2)
    table = pq.ParquetFile(study.predictions).read()
    stale = table.set_column(table.column_names.index("fde"), "fde", pc.multiply(table["fde"], 1.5))
    pq.write_table(stale, tmp_path / "stale.parquet")
    assert "another build" in report(study.data, *out, "--predictions", tmp_path / "stale.parquet", status=2)

    rebuilt = shutil.copytree(study.data, tmp_path / "rebuilt")
    path = next(rebuilt.glob("episodes/mine/*.parquet"))
    table = pq.ParquetFile(path).read()
    waits = pa.repeat("wait", len(table))
    pq.write_table(table.set_column(table.column_names.index("meta_action"), "meta_action", waits), path)
    reseal(path)
    assert "another build" in report(rebuilt, *out, "--tail", study.tail, status=2)
    damaged = shutil.copytree(study.tail, tmp_path / "damaged")
    (damaged / "clusters.parquet").write_bytes(b"")
    assert "clusters.parquet in" in report(study.data, *out, "--tail", damaged, status=2)
    assert not (tmp_path / "report").exists()


def test_the_same_inputs_give_the_same_report_without_their_paths(study, data, tmp_path):
    for name in "one", "two":
        report(data, "--out", tmp_path / name, "--sample", 2)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    assert not [name for name, held in contents(study.out).items() if study.root.name.encode() in held]
    assert not [name for name, held in contents(tmp_path / "one").items() if tmp_path.name.encode() in held]


@pytest.mark.skipif(os.name == "nt", reason="the paths are POSIX's")
@pytest.mark.parametrize(
    ("here", "inputs", "expected"),
    [
        ("/users/alice/work", ["/users/alice/work/demo/data"], ["demo/data"]),
        ("/elsewhere", ["/users/alice/work/data", "/users/alice/work/runs/tail"], ["data", "runs/tail"]),
        ("/", ["/users/alice/data"], ["~/data"]),
        ("/users", ["/users/alice/data"], ["~/data"]),
        ("/users/alice", ["/disk/data", "/users/alice/tail"], ["/disk/data", "~/tail"]),
        ("/users/alice", ["s3://bucket/data", "/users/alice/~tail"], ["s3://bucket/data", "./~tail"]),
    ],
)
def test_queries_name_their_files_without_the_home_folder(monkeypatch, here, inputs, expected):
    monkeypatch.setenv("HOME", "/users/alice")
    monkeypatch.setattr(Path, "cwd", lambda: Path(here))
    assert list(map(Paths.of(inputs).name, inputs)) == expected


@pytest.mark.slow
def test_a_dataset_on_s3_gives_the_same_report(data, s3, tmp_path):
    store = Store.at(s3)
    for name, held in contents(data).items():
        store.put(f"data/{name}", held, via="")
    store.put("said.parquet", predict(data, tmp_path / "said.parquet").read_bytes(), via="")
    report(data, "--out", tmp_path / "local", "--predictions", tmp_path / "said.parquet")
    shutil.rmtree(data)
    report(f"{s3}/data", "--out", tmp_path / "remote", "--predictions", f"{s3}/said.parquet")
    local, remote = contents(tmp_path / "local"), contents(tmp_path / "remote")
    assert {name for name in local.keys() | remote.keys() if local.get(name) != remote.get(name)} == {"data/summary.js"}
    assert f"'{s3}/data/episodes/" in data_file(tmp_path / "remote", "summary")["query"]["select"]
    assert SECRET.encode() not in remote["data/summary.js"]
    assert "not a local folder" in report(f"{s3}/data", "--out", f"{s3}/report", status=2)
