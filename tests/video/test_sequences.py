"""Folders of numbered images."""

import shutil

import pytest
from PIL import Image
from wildnav_flows.factory.inbox import read_inbox

from tests.builder.tour import Project
from tests.cli.command import table
from tests.s3_server import s3, s3_server  # noqa: F401
from tests.video.card import HEIGHT, WIDTH, card, shown_time
from tests.video.test_views import walk
from wildnav_data.builder.removal import remove
from wildnav_data.cli.one_video import _default_name
from wildnav_data.io.store import Store
from wildnav_data.pipeline.cache import Cache
from wildnav_data.video.decode import decode
from wildnav_data.video.files import file_version
from wildnav_data.video.identity import content_id
from wildnav_data.video.probe import probe_images
from wildnav_data.video.sources import find_sources
from wildnav_format.errors import SourceError, UsageError

WITH_A_GAP = [*range(12), *range(25, 30)]


def write(folder, name=lambda n: f"frame{n + 1}.jpg", numbers=WITH_A_GAP, image_at=card):
    """At 10 a second."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.fromarray(image_at(number / 10)).save(folder / name(number), quality=90)
    return folder


def assert_shows_its_times(folder):
    info = probe_images(folder, 10)
    assert (info.width, info.height, info.duration_s) == pytest.approx((WIDTH, HEIGHT, 3), abs=0.02)
    frames = list(decode(folder, info, 0, 3, 10))
    assert [shown_time(frame) for frame in frames] == [number / 10 for number in WITH_A_GAP]
    assert [frame.t for frame in frames] == pytest.approx([number / 10 for number in WITH_A_GAP], abs=0.02)


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"{n}.jpg",
        lambda n: f"IMG_{n + 995:04}.JPG",
        lambda n: f"day 2.{n:06}_cam0.png",
        lambda n: f"{1403636579763555584 + n * 10**8 + n % 3 * 10**6}.png",
        lambda n: f"{1305031102.175304 + n / 10:.6f}.webp",
    ],
)
def test_numbers_give_the_order_and_the_times(tmp_path, name):
    (write(tmp_path, name) / "cover 1.jpg").touch()
    assert_shows_its_times(tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (lambda n: f"{3 * n}.jpg", "go up by 3"),
        (lambda n: f"cam{n % 2}_{n // 2}.jpg", "not one sequence"),
        (lambda n: f"{'left' if n % 2 else 'right'}{n // 2}.jpg", "not one sequence"),
    ],
)
def test_names_that_leave_the_times_in_doubt_are_refused(tmp_path, name, message):
    with pytest.raises(SourceError, match=message):
        content_id(write(tmp_path, name, range(20)))


@pytest.mark.parametrize(
    "name", [lambda n: f"{1305031102.17 + n / 10:.2f}.jpg", lambda n: f"{17 * 10**11 + 100 * n}.jpg"]
)
def test_a_rate_that_the_timestamps_contradict_is_refused(tmp_path, name):
    with pytest.raises(SourceError, match="come 10 a second, and not 15"):
        probe_images(write(tmp_path, name), 15)


def test_a_folders_gpx_and_plans_have_its_whole_name(tmp_path):
    for name in "run.1", "run.2":
        write(tmp_path / name)
    for name in "run.gpx", "run.2.gpx":
        (tmp_path / name).touch()
    sources = find_sources([str(tmp_path)])
    assert [source.gpx for source in sources] == [None, tmp_path / "run.2.gpx"]
    assert list(map(_default_name, sources)) == ["./run.1.plans.mp4", "./run.2.plans.mp4"]


def test_a_bad_image_costs_only_its_own_time_and_a_turned_one_is_upright(tmp_path):
    write(tmp_path, numbers=range(12))
    (tmp_path / "frame1.jpg").write_bytes(b"not an image")
    Image.new("RGB", (64, 64)).save(tmp_path / "frame5.jpg")
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(card(0.7)).rotate(90, expand=True).save(tmp_path / "frame8.jpg", exif=exif)
    frames = list(decode(tmp_path, probe_images(tmp_path, 10), 0, 2, 10))
    assert [at for at, frame in enumerate(frames) if frame.damaged] == [0, 4]
    assert shown_time(frames[7]) == 0.7


def test_the_id_follows_the_images_and_their_times_and_not_their_names(tmp_path):
    first, version = content_id(folder := write(tmp_path / "a")), file_version(folder)
    assert content_id(write(tmp_path / "b", lambda n: f"{n + 100:05}.jpg")) == first
    (folder / "frame30.jpg").rename(folder / "frame31.jpg")
    assert content_id(folder) != first and file_version(folder) != version


def test_photos_among_videos_are_no_source_without_a_rate(tmp_path):
    def names(*arguments, **how):
        return [source.name for source in find_sources(list(map(str, arguments)), **how)]

    write(tmp_path / "photos")
    for thumbnail in write(tmp_path, lambda n: f"clip{n}.jpg", range(10)).glob("*.jpg"):
        thumbnail.with_suffix(".mp4").touch()
    videos = [f"clip{n}.mp4" for n in range(10)]
    assert names(tmp_path) == videos
    assert names(tmp_path, with_images=True) == [*videos, "photos"]
    assert names(tmp_path / "photos") == ["photos"]
    (tmp_path / "list.csv").write_text("path,image_rate_hz,poses\nphotos,2.5 fps,poses.txt\n")
    (source,) = find_sources([str(tmp_path / "list.csv")])
    assert (source.name, source.is_images, source.image_rate_hz) == ("photos", True, 2.5)


def test_an_inbox_waits_until_the_images_have_all_arrived(tmp_path):
    write(tmp_path / "Oslo" / "day")
    (tmp_path / "Oslo" / "manifest.csv").write_text("path,image_rate_hz\nday,10\n")
    (source,) = read_inbox(str(tmp_path), 0).cities["Oslo"]
    assert (source.name, source.image_rate_hz) == ("Oslo/day", 10)
    (tmp_path / "Oslo" / "manifest.csv").unlink()
    assert [each.source for each in read_inbox(str(tmp_path), 600).waiting] == ["Oslo/day"]


@pytest.mark.slow
def test_a_folder_on_a_store_is_the_same_source(s3, tmp_path):  # noqa: F811
    store = Store.at(s3)
    for image in write(tmp_path).iterdir():
        store.put(f"in/day/{image.name}", image.read_bytes(), via="")
    (source,) = find_sources([f"{s3}/in"])
    assert (source.name, Cache.at(str(tmp_path / "cache")).identify(source.path)[0]) == ("day", content_id(tmp_path))
    assert_shows_its_times(source.path)


@pytest.mark.slow
def test_a_folder_is_built_at_its_rate_which_the_dataset_remembers(tmp_path):
    project = Project(tmp_path, tmp_path)
    write(project.videos / "day", numbers=range(120), image_at=walk().render)
    project.build("day", failures=1)
    assert "--image-rate" in project.failures[0].text
    assert project.build("day", image_rate_hz=10.0) == ["day"]
    (video,) = table(project.rows(), "videos")
    assert (video["duration_s"], video["given_image_rate_hz"], project.with_episodes()) == (12, 10, {"day"})
    assert project.build("day") == []
    assert project.build("day", image_rate_hz=8.0) == ["day"]
    (slower,) = table(project.rows(), "videos")
    assert slower["median_speed_mps"] == pytest.approx(0.8 * video["median_speed_mps"], rel=0.05)
    remove(project.dataset, Cache.at(str(project.cache)), str(shutil.copytree(project.videos / "day", tmp_path / "b")))
    assert not project.dataset.records()


def test_a_rate_is_never_taken_for_a_videos(tmp_path):
    (tmp_path / "a.mp4").touch()
    with pytest.raises(UsageError, match="folders of numbered images"):
        Project(tmp_path, tmp_path).build(tmp_path / "a.mp4", image_rate_hz=10.0)
