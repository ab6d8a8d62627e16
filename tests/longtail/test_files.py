import math

import polars
import pyarrow as pa
import pytest

from tests.cli.command import wildnav
from tests.longtail.mined import Inputs, contents, rewrite, rows, summary
from tests.s3_server import s3, s3_server  # noqa: F401
from wildnav_data.io.store import Store


def with_column(name, values):
    return lambda table: table.drop_columns(name).append_column(name, pa.array(values * (600 // len(values))))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda table: pa.concat_tables([table, table[5:6]]), "more than once"),
        (lambda table: table[:0], "has no rows"),
        (lambda table: table.drop_columns(["ade", "fde"]), "lacks ade, fde"),
        (lambda table: table.replace_schema_metadata({"wildnav": '{"goal": "far"}'}), "made with --goal far"),
        (lambda table: table.replace_schema_metadata({"wildnav": "{"}), "cannot be read"),
        (with_column("episode_id", [f"other-{t}" for t in range(600)]), "600 of the 600 episodes"),
        (with_column("episode_id", ["a", None]), "without an episode_id"),
        (with_column("waypoints", [[[0.0, 0.0]] * 4]), "not 5 points"),
        (with_column("waypoints", [[[0.0, 0.0]] * 5, None]), "not 5 points"),
        (with_column("ade", [math.nan]), "no finite"),
        (with_column("ade", [-1.0]), "negative"),
        (with_column("ade", ["far off"]), "cannot be read"),
    ],
)
def test_wrong_predictions_are_refused(small, tmp_path, change, words):
    assert words in small.saved(tmp_path / "p", change(small.table())).mine(tmp_path / "tail", status=2)
    assert not (tmp_path / "tail").exists()


@pytest.mark.parametrize("name", ["nothing.parquet", "frames", "dataset.json"])
def test_what_is_no_parquet_file_is_refused(small, tmp_path, name):
    assert "wildnav-model eval" in Inputs(small.data, small.data / name).mine(tmp_path / "tail", status=2)


def test_predictions_of_a_video_that_is_gone_are_refused(own, tmp_path):
    wildnav("remove", own.data, next(own.data.glob("episodes/mine/*")).stem)
    assert "100 of the 600 episodes" in own.mine(tmp_path / "tail", status=2)


def test_errors_against_older_labels_are_noted(own, tmp_path):
    assert "does not fit" not in own.mine(tmp_path / "a")
    rewrite(next(own.data.glob("episodes/mine/*")), lambda row: row["future"][-1].__setitem__(0, 20))
    assert "The fde of 100 episodes does not fit" in own.mine(tmp_path / "b")


def test_predictions_saved_by_polars_give_the_same(small, tmp_path):
    kinds = {"waypoints": polars.Array(polars.Float64, (5, 2)), "meta_action": polars.Categorical}
    polars.read_parquet(small.predictions).cast(kinds).write_parquet(tmp_path / "theirs.parquet")
    Inputs(small.data, tmp_path / "theirs.parquet").mine(tmp_path / "a")
    small.mine(tmp_path / "b")
    assert rows(tmp_path / "a") == rows(tmp_path / "b")
    assert summary(tmp_path / "a")["policy"] == "theirs"


@pytest.mark.parametrize("name", ["episodes.parquet", "tail.json", "notes.txt"])
def test_someone_elses_folder_is_refused(small, tmp_path, name):
    (tmp_path / name).write_text("{}")
    assert "new or empty folder" in small.mine(tmp_path, status=2)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_files_that_were_added_or_edited_are_never_lost(small, tmp_path):
    small.mine(tmp_path)
    (tmp_path / "sets/mine.txt").write_text("my own")
    before = contents(tmp_path)
    small.mine(tmp_path)
    assert contents(tmp_path) == before
    (tmp_path / "sets/hard.txt").write_text("edited")
    assert "would be lost" in small.mine(tmp_path, status=2)
    assert (tmp_path / "sets/hard.txt").read_text() == "edited"


@pytest.mark.parametrize("moves", [0, 1, 2, 6, 11, 12])  # one move commits, and twelve put the files in place
def test_a_failure_at_any_step_never_leaves_a_mixture(small, tmp_path, monkeypatch, moves):
    tail, other = tmp_path / "tail", small.hard_where(tmp_path / "p", [row % 50 == 0 for row in range(600)])
    small.mine(tail)
    before, left, move = contents(tail), iter(range(moves)), Store.move

    def failing(store, old, new):
        if next(left, None) is None:
            raise OSError("No space left on device")
        move(store, old, new)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "move", failing)
        assert "No space" in other.mine(tail, status=1)
    assert contents(tail) == before or not (tail / "tail.json").exists()
    small.mine(tail)
    assert contents(tail) == before


@pytest.mark.slow
def test_everything_may_lie_on_s3(small, tmp_path, s3):  # noqa: F811
    bucket = Store.at(s3)
    for path, data in contents(small.data.parent).items():
        bucket.put(path.as_posix(), data, via="")
    small.mine(tmp_path)
    for _ in range(2):
        Inputs(f"{s3}/data", f"{s3}/predictions.parquet").mine(f"{s3}/tail")
    assert all(bucket.read(f"tail/{path.as_posix()}") == data for path, data in contents(tmp_path).items())
