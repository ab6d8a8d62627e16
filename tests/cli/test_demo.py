import csv
import shutil

from tests.cli.command import snapshot, wildnav
from tests.dataset.made import new_dataset, walk


def test_simulate_writes_a_manifest_that_build_takes(tmp_path):
    assert "manifest.csv" in wildnav("simulate", "--out", "walks", "--minutes", 0.01, "--seed", 4, cwd=tmp_path)
    with (tmp_path / "walks/manifest.csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    output = wildnav("build", "walks/manifest.csv", "--out", "data", "--dry-run", cwd=tmp_path)
    assert f"Would build {row['path']}: new" in output
    assert not (tmp_path / "data").exists()


def test_the_demo_leaves_someone_elses_dataset_alone(tmp_path):
    walk().publish(new_dataset(tmp_path / "dataset"))
    before = snapshot(tmp_path)
    assert "holds other videos" in wildnav("demo", "--out", tmp_path, "--no-detect", status=2)
    assert snapshot(tmp_path) == before


def test_the_demo_writes_a_report_prints_a_query_that_runs_and_can_be_rerun(reference, tmp_path, monkeypatch):
    # The demo keeps a walk that is already there, so a short one saves rendering a minute.
    (tmp_path / "demo/walk").mkdir(parents=True)
    shutil.copy(next(reference.videos.glob("*/*.mp4")), tmp_path / "demo/walk/walk.mp4")
    (tmp_path / "demo/walk/manifest.csv").write_text("path,fov_deg,camera_height_m\nwalk.mp4,75,1.5\n")
    monkeypatch.chdir(tmp_path)
    output = wildnav("demo", "--no-detect")
    assert "every invariant holds" in output
    assert output.splitlines()[-1].endswith((tmp_path / "demo/report/index.html").resolve().as_uri())
    assert len(list((tmp_path / "demo/report/data/episodes").iterdir())) == 3
    names = {}
    importing, query = (line.strip() for line in output.splitlines() if line.startswith(("  import", "  pq.")))
    exec(importing, names)
    assert sum(eval(query, names)["t_count"].to_pylist()) == 3
    before = snapshot("demo/dataset")
    assert "1 up to date" in wildnav("demo", "--no-detect")
    assert snapshot("demo/dataset") == before
