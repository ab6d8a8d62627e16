"""Every command that reads a dataset, on one that is damaged, copied in part, or being changed."""

import csv
import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from tests.dataset.made import ID, OTHER_ID, MadeWalk, new_dataset, walk
from tests.dataset.test_publishing import moments_of_death
from tests.longtail.mined import contents, reseal
from tests.model.support import config, model, publish
from tests.s3_server import s3, s3_server  # noqa: F401
from tests.teacher.server import Teacher
from wildnav_data.cli.main import commands as factory_commands
from wildnav_data.io.store import Store
from wildnav_format.errors import RunError
from wildnav_model.cli import commands as model_commands
from wildnav_model.data.dataset import Dataset
from wildnav_model.data.images import read_jpegs

READERS = ("train", "eval", "mine", "report", "export", "verify")
VIDEOS = {"a | b": "train", "c": "train", "d": "test"}
TRAINED, _, TESTED = (hashlib.sha256(name.encode()).hexdigest()[:16] for name in VIDEOS)


def run(commands, *arguments):
    result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, " ".join(result.output.split())


@dataclass
class Copy:
    data: Path
    predictions: Path
    scratch: Path

    def run(self, command, *options, data=None):
        data, out = data or self.data, ("--out", self.scratch / f"{command}-{len(list(self.scratch.iterdir()))}")
        calls = {
            "train": (model_commands, "train", data, "--recipe", "blind", "--steps", 1, *out),
            "eval": (model_commands, "eval", "constant-velocity", data, "--out", f"{out[1]}.parquet"),
            "mine": (factory_commands, "mine", data, self.predictions, *out),
            "report": (factory_commands, "report", data, *out),
            "export": (factory_commands, "export", *(options or ["vint"]), data, *out),
            "verify": (factory_commands, "verify", data),
            "build": (factory_commands, "build", "--out", data),
            "remove": (factory_commands, "remove", data, TRAINED),
        }
        return run(*calls[command], *(options if command != "export" else ()))

    def refusal(self, command, *options, data=None):
        status, said = self.run(command, *options, data=data)
        assert status != 0, f"{command}: {said}"
        return said

    def assert_readable(self, commands=READERS, data=None):
        for command in commands:
            status, said = self.run(command, data=data)
            assert status == 0, f"{command}: {said}"

    def uploaded(self, url):
        store = Store.at(url)
        for path, held in contents(self.data).items():
            store.put(path.as_posix(), held, via="")
        return store


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    for name, split in VIDEOS.items():
        publish(folder / "data", name, split, seconds=20)
    model("eval", "constant-velocity", folder / "data", "--out", folder / "predictions.parquet")
    return folder


@pytest.fixture
def copy(whole, tmp_path):
    (tmp_path / "out").mkdir()
    return Copy(shutil.copytree(whole / "data", tmp_path / "data"), whole / "predictions.parquet", tmp_path / "out")


def without_checksums(path):
    """As version 0.3.0 wrote frames."""
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": ["video_id", "t"]}
    pq.write_table(pq.ParquetFile(path).read(), path, row_group_size=16, **plain)
    reseal(path)


def damage_an_image(path):
    """It is still a JPEG."""
    data, jpeg = bytearray(path.read_bytes()), pq.ParquetFile(path).read()["image"][7]["bytes"].as_py()
    data[data.index(jpeg) + len(jpeg) - 4] ^= 1
    path.write_bytes(data)


@pytest.fixture(params=["page checksums", "no page checksums"])
def frames(request, copy):
    """The files of a video in train and of one in test."""
    paths = [copy.data / f"frames/{video_id}.parquet" for video_id in (TRAINED, TESTED)]
    if request.param == "no page checksums":
        for path in paths:
            without_checksums(path)
    return paths


@pytest.mark.parametrize("cached", [True, False])
def test_a_damaged_image_stops_training_and_eval(copy, frames, tiny_citywalker, tmp_path, cached):
    settings = config(tmp_path, tiny_citywalker, cache_features=cached)
    train = "train", copy.data, "--recipe", "citywalker-small", "--config", settings, "--steps", 2
    model(*train, "--out", tmp_path / "run", "--cache", tmp_path / "sound")
    for path in frames:
        damage_an_image(path)
    cache = "--cache", tmp_path / "damaged"
    assert f"{frames[0]} cannot be read" in model(*train, "--out", tmp_path / "other", *cache, status=1)
    assert not list(tmp_path.glob(f"damaged/stages/{TRAINED}/*/*"))
    said = model("eval", tmp_path / "run", copy.data, "--out", tmp_path / "p.parquet", *cache, status=1)
    assert f"{frames[1]} cannot be read" in said


def test_a_damaged_image_reaches_no_export_report_or_teacher(copy, frames, tmp_path):
    copy.assert_readable(["export", "report"])
    damage_an_image(frames[1])
    before = contents(copy.scratch)
    for call in ("export", "vint"), ("export", "citywalker"), ("export", "socialnav"), ("report",):
        assert f"frames/{TESTED}.parquet cannot be read" in copy.refusal(*call)
    assert contents(copy.scratch) == before
    with Teacher() as teacher:
        errors = pq.read_table(copy.predictions)
        for name in "ade", "fde":
            errors = errors.set_column(errors.column_names.index(name), name, [[9.0] + [1.0] * (len(errors) - 1)])
        copy.predictions = tmp_path / "p.parquet"
        pq.write_table(errors, copy.predictions)
        assert f"frames/{TESTED}.parquet cannot be read" in copy.refusal("mine", "--teacher", teacher.url)
        assert not teacher.requests


def test_no_flipped_byte_changes_or_loses_an_image(copy):
    (shard,) = Dataset.open(str(copy.data)).require("test")
    path, sound = copy.data / shard.frames.path, read_jpegs(shard, range(20))
    data, refused = path.read_bytes(), 0
    for place in range(0, len(data), 37):
        path.write_bytes(data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :])
        try:
            assert read_jpegs(shard, range(20)) == sound
        except RunError:
            refused += 1
    assert refused


def test_the_loader_checks_only_what_it_reads(copy):
    """So its cost does not grow with the length of a video."""
    (shard,) = Dataset.open(str(copy.data)).require("test")
    damage_an_image(copy.data / shard.frames.path)
    assert list(read_jpegs(shard, [18])) == [18]
    with pytest.raises(RunError, match="cannot be read"):
        read_jpegs(shard, [7])


def test_changed_labels_are_refused(copy):
    """A column that nobody reads is changed, so that only the file's hash can tell."""
    for path in copy.data.glob("episodes/*/*"):
        path.write_bytes(path.read_bytes().replace(b"parquet-cpp-arrow", b"parquet-cpp-arrov"))
    for command in READERS:
        assert "has changed since it was published" in copy.refusal(command)


@pytest.mark.parametrize("table", ["videos", "frames", "spans", "episodes/train"])
def test_a_missing_file_stops_every_reader(copy, table):
    (copy.data / f"{table}/{TRAINED}.parquet").unlink()
    for command in READERS:
        assert f"{table}/{TRAINED}.parquet is missing" in copy.refusal(command)
    copy.assert_readable(["remove", *READERS])


def test_a_file_that_is_cut_short_stops_every_reader(copy):
    path = copy.data / f"frames/{TRAINED}.parquet"
    path.write_bytes(path.read_bytes()[:5000])
    for command in READERS[:-1]:
        assert f"copied in part: frames/{TRAINED}.parquet has 5,000 bytes" in copy.refusal(command)


def test_a_video_that_has_lost_every_file_is_known_from_the_card(copy):
    for path in copy.data.rglob(f"{TRAINED}.*"):
        path.unlink()
    for command in READERS:
        assert f"every file of the video {TRAINED}" in copy.refusal(command)
    copy.assert_readable(["build", *READERS])


def test_a_missing_description_is_not_taken_for_another_kind_of_folder(copy):
    (copy.data / "dataset.json").unlink()
    assert "copied in part: dataset.json is missing" in copy.refusal("report")


def test_a_copy_of_links_without_the_hidden_folder_is_whole(whole, copy):
    """As Hugging Face's cache keeps one."""
    shutil.rmtree(copy.data)
    ignored = shutil.ignore_patterns(".*")
    shutil.copytree(whole / "data", copy.data, ignore=ignored, copy_function=lambda old, new: Path(new).symlink_to(old))
    copy.assert_readable()


@pytest.mark.parametrize("tracked", ["*.parquet", "frames/*", "*.*", "signatures/*"])
def test_a_clone_without_git_lfs_is_told_to_pull_and_is_left_as_it_is(copy, tracked):
    (copy.data / "signatures").mkdir()
    (copy.data / f"signatures/{TRAINED}.npz").write_bytes(bytes(999))
    for path in filter(Path.is_file, copy.data.rglob(tracked)):
        digest, size = hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_size
        path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {size}\n")
    before = contents(copy.data)
    unharmed = READERS[:-1] if tracked == "signatures/*" else ()
    copy.assert_readable(unharmed)
    for command in [*READERS[len(unharmed) :], "build", "remove"]:
        said = copy.refusal(command)
        assert "`git lfs pull`" in said and "delete" not in said.lower()
    assert contents(copy.data) == before


def short_walk(video_id, seconds=15):
    return MadeWalk(walk(video_id, given_split="train").video, seconds)


def exported_ids(data, out):
    assert run(factory_commands, "export", "vint", data, "--out", out)[0] == 0
    return {row["video_id"] for row in csv.DictReader((out / "sources.csv").read_text().splitlines())}


def trained_ids(data):
    return {shard.video_id for shard in Dataset.open(str(data)).shards}


@pytest.mark.parametrize("change", ["add", "rebuild", "remove"])
def test_a_run_that_is_killed_at_any_moment_leaves_a_dataset_that_both_packages_read_alike(tmp_path, change):
    data = tmp_path / "data"
    for video_id in [OTHER_ID, ID][: 1 + (change != "add")]:
        short_walk(video_id).publish(new_dataset(data))

    def act():
        if change == "remove":
            assert run(factory_commands, "remove", data, ID)[0] == 0
        else:
            short_walk(ID, 18).publish(new_dataset(data))

    found = []
    for death in moments_of_death(data, act):
        found.append(trained_ids(death))
        assert found[-1] == exported_ids(death, death.with_suffix(".out"))
    assert set(map(frozenset, found)) == {frozenset({OTHER_ID}), frozenset({ID, OTHER_ID})}


def test_a_video_that_is_published_over_and_over_never_looks_missing(copy):
    def republish():
        for seconds in range(20, 32):
            publish(copy.data, "a | b", "train", seconds)

    with ThreadPoolExecutor(1) as thread:
        publishing = thread.submit(republish)
        while not publishing.done():
            assert TESTED in trained_ids(copy.data)
            copy.assert_readable(["mine"])
        publishing.result()


@pytest.mark.slow
def test_on_s3(copy, frames, s3):  # noqa: F811
    store, name = copy.uploaded(s3), f"frames/{TESTED}.parquet"
    copy.assert_readable(["eval", "report", "export"], data=s3)
    (shard,) = Dataset.open(s3).require("test")
    assert list(read_jpegs(shard, [7])) == [7]
    damage_an_image(frames[1])
    store.put(name, frames[1].read_bytes(), via="")
    with pytest.raises(RunError, match="cannot be read"):
        read_jpegs(shard, [7])
    for command in "report", "export":
        assert f"{name} cannot be read" in copy.refusal(command, data=s3)
    store.delete_file(f"videos/{TRAINED}.parquet")
    for command in READERS:
        assert f"videos/{TRAINED}.parquet is missing" in copy.refusal(command, data=s3)
