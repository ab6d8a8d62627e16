import hashlib
import json
import math
import operator
import pickle
import re
import shutil
import weakref

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
import torch

from tests.dataset import made
from tests.dataset.test_verify import unfinish
from tests.model.support import publish
from tests.s3_server import s3, s3_server  # noqa: F401
from wildnav_data.episodes.meta_actions import meta_action
from wildnav_format.errors import RunError, UsageError
from wildnav_format.folder import Folder
from wildnav_format.snapshot import PublishedFile
from wildnav_model.data import loader
from wildnav_model.data.dataset import Dataset, Episodes
from wildnav_model.data.features import BLOCK_S, FeatureSource, RequiredFrames
from wildnav_model.data.images import PADDING_GREY, FrameEncoder, ImageSource, fit
from wildnav_model.data.loader import MAX_OBJECTS, PADDING_M, PAST, PAST_AND_FUTURE, Loader, nearest_objects
from wildnav_model.data.sampler import Augmentation, SampleKey, Sampler
from wildnav_model.devices import join
from wildnav_model.recipes.settings import TrainingSettings
from wildnav_model.training.loop import rank_keys

LONG_S = 2600


def reader(location, **options):
    dataset = Dataset.open(str(location))
    episodes = Episodes.of(dataset.require("train"))
    return Loader([episodes], dataset.task, ImageSource((32, 18)), **options), len(episodes)


def shuffled(size, batches):
    sampler = Sampler([size], [1], 0, 16)
    return [[sampler[16 * batch + slot] for slot in range(16)] for batch in range(batches)]


def load(loader, keys):
    (batch,) = loader.batches([keys])
    return batch


def test_a_shuffled_episode_comes_with_its_own_labels_and_its_own_ten_images(walks):
    source, size = reader(walks, offsets=PAST_AND_FUTURE, with_rationales=True)
    table = pq.read_table(walks / "episodes" / "train")
    rows = {row["episode_id"]: row for row in table.to_pylist()}
    names = Dataset.open(str(walks)).task.meta_actions
    for batch in source.batches(shuffled(size, 6)):
        assert len({rows[episode_id]["video_id"] for episode_id in batch.episode_ids}) > 1
        for index, row in enumerate(map(rows.get, batch.episode_ids)):
            for name in ("history", "goal", "future"):
                assert getattr(batch, name)[index].tolist() == row[name]
            assert (names[batch.meta_action[index]], batch.rationales[index]) == (
                row["meta_action"],
                row["rationale_text"],
            )
            seconds = (batch.images[index, :, 2].float().mean(dim=(1, 2)) / 2).round()
            assert seconds.tolist() == list(range(row["t"] - 4, row["t"] + 6))


def test_workers_give_the_same_batches_in_the_same_order(walks):
    source, size = reader(walks)
    for alone, shared in zip(source.batches(shuffled(size, 5)), source.batches(shuffled(size, 5), 2), strict=True):
        assert alone.episode_ids == shared.episode_ids
        assert torch.equal(alone.images, shared.images)


def test_samples_can_be_sent_to_a_spawned_worker(walks, monkeypatch):
    source, _ = reader(walks)
    batch = load(source, [SampleKey(0, 0)])

    def as_spawned(collator, sampler, **_):
        return (operator.getitem(*pickle.loads(pickle.dumps((collator, samples)))) for samples in sampler)

    monkeypatch.setattr(loader, "DataLoader", as_spawned)
    assert torch.equal(load(source, [SampleKey(0, 0)]).images, batch.images)


def test_chunks_are_read_once_and_dropped_when_their_stream_has_passed(walks, monkeypatch):
    class Chunk(list):
        """A plain list takes no weak reference."""

    chunks, read = [], Loader._read_chunk

    def watched(*arguments):
        chunks.append(weakref.ref(chunk := Chunk(read(*arguments))))
        return chunk

    monkeypatch.setattr(Loader, "_read_chunk", watched)
    source, size = reader(walks)
    ids, held = set(), []
    for batch in source.batches(([SampleKey(0, index)] for index in range(size)), chunk_size=16):
        ids.update(batch.episode_ids)
        held.append(sum(chunk() is not None for chunk in chunks))
    assert len(ids) == size and len(chunks) == math.ceil(size / 16)
    assert max(held) <= 3


@pytest.mark.parametrize("group", [7, 1024, 5000])
def test_rows_are_taken_from_groups_of_any_size_and_neighbours_cost_no_second_read(tmp_path, group):
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"t": range(3000)}), path, row_group_size=group)
    file = PublishedFile(
        Folder.at(str(tmp_path)), path.name, 3000, path.stat().st_size, hashlib.sha256(path.read_bytes()).hexdigest()
    )
    for rows in range(3000), [0], [1023, 1024], [1024], [5, 2999], range(2048, 2064):
        assert file.take(rows, ["t"])["t"].to_pylist() == list(rows)
    path.unlink()
    assert file.take([2999], ["t"])["t"].to_pylist() == [2999]


@pytest.mark.slow
def test_s3_gives_what_the_disk_gives_also_in_workers(walks, s3):  # noqa: F811
    files = s3fs.S3FileSystem(skip_instance_cache=True)
    for path in filter(lambda path: path.is_file(), walks.rglob("*")):
        files.pipe_file(f"{s3}/{path.relative_to(walks).as_posix()}", path.read_bytes())
    (local, size), (remote, _) = reader(walks), reader(s3)
    for near, far in zip(local.batches(shuffled(size, 3)), remote.batches(shuffled(size, 3), 2), strict=True):
        assert near.episode_ids == far.episode_ids
        assert torch.equal(near.images, far.images)


def test_an_unfinished_video_is_left_out_and_a_rebuilt_one_stops_the_run(tmp_path):
    publish(tmp_path, "whole", "train")
    unfinish(tmp_path, video_id := publish(tmp_path, "unfinished", "train"))
    assert f"left out: {video_id}" in Dataset.open(str(tmp_path)).notes[0]
    source, size = reader(tmp_path)
    assert size == 51
    publish(tmp_path, "whole", "train", seconds=70)
    with pytest.raises(RunError, match="If a build is changing the dataset"):
        load(source, [SampleKey(0, 0)])


def test_videos_on_old_values_are_named_and_old_labels_are_refused(walks, tmp_path):
    folder = shutil.copytree(walks, tmp_path / "copy")
    description = json.loads((folder / "dataset.json").read_text("utf-8"))
    description["settings"]["video"] |= {"a_later_setting": 1}
    (folder / "dataset.json").write_text(json.dumps(description))
    assert not Dataset.open(str(folder)).notes
    description["settings"]["video"]["jpeg_quality"] -= 1
    (folder / "dataset.json").write_text(json.dumps(description))
    assert re.search(r"other settings than the rest: (\w+, ){4}\w+ and 4 more", Dataset.open(str(folder)).notes[0])
    publish(folder, "new", "train", goal="paper")
    with pytest.raises(UsageError, match=r"old goals.*and 4 more.*wildnav build"):
        Dataset.open(str(folder))


def test_a_portrait_image_is_fitted_whole():
    image = np.zeros((64, 32, 3), np.uint8)
    image[48:] = 255
    fitted = fit(image, (32, 16))[..., 0]
    assert (fitted[:, :12] == PADDING_GREY).all() and (fitted[:, 20:] == PADDING_GREY).all()
    assert (fitted[:12, 12:20] == 0).all() and (fitted[12:, 12:20] == 255).all()


def test_a_mirrored_episode_is_mirrored_in_its_images_paths_and_meta_action(walks):
    source, size = reader(walks)
    plain, mirror = (
        load(source, [SampleKey(0, index, augmentation=Augmentation(side)) for index in range(size)])
        for side in (False, True)
    )
    assert torch.equal(mirror.images, plain.images.flip(-1))
    for name in ("history", "goal", "future"):
        assert torch.equal(getattr(mirror, name), getattr(plain, name) * torch.tensor([1, -1]))
    names = Dataset.open(str(walks)).task.meta_actions
    by_the_rules = [meta_action(*paths, "walk") for paths in zip(mirror.history, mirror.future, strict=True)]
    assert [names[index] for index in mirror.meta_action] == by_the_rules


def test_a_redrawn_goal_lies_on_the_route_beyond_the_waypoints_and_has_no_arrival_label(walks):
    source, _ = reader(walks)
    routes = pq.read_table(walks / "episodes" / "train")["route"].to_pylist()
    batch = load(
        source,
        [
            SampleKey(0, 0, augmentation=Augmentation(goal_fraction=0)),
            SampleKey(0, 0, augmentation=Augmentation(goal_fraction=0.999)),
            SampleKey(0, 90, augmentation=Augmentation(goal_fraction=0.5)),
        ],
    )
    assert batch.goal.tolist() == [routes[0][5], routes[0][49], routes[90][4]]
    assert batch.has_own_goal.tolist() == [0, 0, 1]


def test_the_path_to_a_near_goal_ends_there(walks):
    source, _ = reader(walks)
    route = pq.read_table(walks / "episodes" / "train")["route"].to_pylist()[0]
    batch = load(source, [SampleKey(0, 0, augmentation=Augmentation(goal_fraction=0.5, is_near=True))])
    assert batch.goal.tolist() == [route[2]]
    assert batch.future[0].tolist() + batch.onward[0].tolist() == route[:2] + route[2:3] * 8
    augmentations = [Augmentation.at(0, position, False, 0.5, 0.2) for position in range(4000)]
    assert sum(augmentation.is_near for augmentation in augmentations) == pytest.approx(400, abs=60)


def test_objects_are_the_nearest_that_have_a_place():
    def thing(x_m, category="bin"):
        return {"category": category, "x_m": x_m, "y_m": x_m and -x_m}

    rows = [[thing(9.0)], None, [], [thing(None), thing(1.0, "person"), *(thing(2.0 + n) for n in range(20))]]
    positions, is_person, is_labelled = nearest_objects(pa.chunked_array([pa.array(rows)[1:]]))
    assert is_labelled.tolist() == [False, True, True]
    assert (positions[:2] == PADDING_M).all()
    assert positions[2].tolist() == [[x_m, -x_m] for x_m in range(1, MAX_OBJECTS + 1)]
    assert np.argwhere(is_person).tolist() == [[2, 0]]


def test_a_workers_error_comes_without_its_traceback(tmp_path):
    video_id = publish(tmp_path, "walk", "train")
    source, _ = reader(tmp_path)
    (tmp_path / "frames" / f"{video_id}.parquet").unlink()
    with pytest.raises(RunError, match="cannot be read") as caught:
        next(source.batches([[SampleKey(0, 0)]], workers=1))
    assert str(caught.value).startswith(str(tmp_path))


@pytest.fixture
def frames_read(monkeypatch):
    """Gets the number of frames in each row group that is read."""
    counts, read = [], pq.ParquetFile.read_row_group

    def counted(*arguments, **options):
        table = read(*arguments, **options)
        counts.append(len(table) * ("image" in table.column_names))
        return table

    monkeypatch.setattr(pq.ParquetFile, "read_row_group", counted)
    return counts


@pytest.fixture(scope="module")
def long_walk(tmp_path_factory):
    folder, walk = tmp_path_factory.mktemp("long"), made.walk(given_split="train")
    walk.seconds = LONG_S
    walk.publish(made.new_dataset(folder), {"episodes": {"block_s": LONG_S}})
    return folder


@pytest.mark.parametrize(("ranks", "workers", "limit"), [(1, 0, 1.2), (1, 2, 1.2), (4, 0, 1.4)])
def test_an_epoch_reads_each_frame_about_once(long_walk, frames_read, ranks, workers, limit):
    """The small excess is a row group at each end of a chunk, and a chunk between each two ranks."""
    source, size = reader(long_walk)
    training, sampler = TrainingSettings(batch_size=256, device_batch_size=64), Sampler([size], [1], 0, 256)
    keys = (rank_keys(sampler, training, "far", range(size // 256), rank, ranks) for rank in range(ranks))
    ids = {name for own in keys for batch in source.batches(own, workers) for name in batch.episode_ids}
    assert len(ids) == size // 256 * 256
    assert 0.99 < sum(frames_read) / LONG_S < limit


def test_filling_the_feature_cache_reads_each_frame_about_once_also_with_mirroring(long_walk, frames_read, tmp_path):
    class MeanColour(FrameEncoder):
        size = (32, 18)

        def encode(self, images):
            return images.float().mean(dim=(2, 3))[:, None].half()

    episodes = Episodes.of(Dataset.open(str(long_walk)).shards).between(0, 1000)
    FeatureSource.prepare(MeanColour(), tmp_path, [RequiredFrames(episodes, PAST, True)], join(0))
    assert 1000 < sum(frames_read) < 1200
    assert len(list(tmp_path.rglob("*-mirrored.safetensors"))) == math.ceil(1000 / BLOCK_S)
