"""A camera's chapters are one recording."""

import itertools
import shutil
from functools import cache
from pathlib import Path

import pytest
from wildnav_flows.factory import inbox, summary

from tests.builder.support import whole_plan
from tests.builder.tour import Project
from tests.cli.command import table
from tests.dataset import made
from tests.video.card import card, shown_time
from tests.video.test_views import walk
from tests.video.traits import write_with_trait
from wildnav_data.builder.chapters import Chapters
from wildnav_data.builder.removal import find_video, remove
from wildnav_data.cli.summary import source_lines
from wildnav_data.pipeline.cache import Cache
from wildnav_data.stages.ingest import Item, identify
from wildnav_data.video.chapters import continues, previous_chapters
from wildnav_data.video.decode import decode
from wildnav_data.video.identity import content_id
from wildnav_data.video.probe import probe
from wildnav_data.video.sources import Source, find_sources
from wildnav_format.schema import Chapter
from wildnav_sim.encode import write_video

ONE, TWO, THREE = NAMES = [f"GH0{number}0042.MP4" for number in (1, 2, 3)]


@cache
def frame(index):
    return walk().render(index / 10)


def write(path, start, end):
    """Frames of a walk, at 10 a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path.with_suffix(".part"), map(frame, range(start, end)), 10)
    return path.with_suffix(".part").rename(path)


@pytest.mark.parametrize(
    ("first", "second", "is_next"),
    [
        ("GH010042.MP4", "GH020042.MP4", True),
        ("gx090042.mp4", "GX100042.MP4", True),
        ("GOPR0042.MP4", "GP010042.MP4", True),
        ("DJI_0042_001.MP4", "DJI_0042_002.MP4", True),
        ("DJI_0042.MOV", "DJI_0043.MOV", True),
        ("DJI_20260101120000_0042_D.MP4", "DJI_20260101121700_0043_D.MP4", True),
        ("GH010042.MP4", "GH030042.MP4", False),
        ("GH010042.MP4", "GH020043.MP4", False),
        ("GH010042.MP4", "GX020042.MP4", False),
        ("a/GH010042.MP4", "b/GH020042.MP4", False),
        ("walk1.mp4", "walk2.mp4", False),
    ],
)
def test_names_suggest_the_next_chapter(first, second, is_next):
    assert previous_chapters([Source(Path(name), name) for name in (first, second)]) == ({1: 0} if is_next else {})


def test_chapters_that_are_described_differently_stay_apart():
    assert not previous_chapters([Source(Path(ONE), ONE), Source(Path(TWO), TWO, split="test")])
    assert previous_chapters([Source(Path(ONE), ONE, gpx=Path("GH010042.gpx")), Source(Path(TWO), TWO)])


@pytest.mark.parametrize(("start", "is_continuous"), [(10, True), (15, False), (4, False)])
def test_only_frames_that_go_on_are_joined(tmp_path, start, is_continuous):
    assert continues(write(tmp_path / ONE, 5, 10), write(tmp_path / TWO, start, start + 5)) == is_continuous


@pytest.mark.parametrize("start_s", [0, 0.95, 1.1, 1.5, 2.25])
def test_any_range_is_read_across_the_joins(tmp_path, start_s):
    first, *later = (
        write_with_trait(tmp_path / name, lambda t, at=at: card(t + 1.1 * at), 1.1, start_s=2 * at, options={"g": "10"})
        for at, name in enumerate(NAMES)
    )
    info = probe(first, later)
    frames = list(decode(first, info, start_s, 10, 10, later_chapters=later))
    expected = [tick / 10 for tick in range(33) if tick / 10 >= start_s]
    assert info.duration_s == pytest.approx(3.3)
    assert [each.t for each in frames] == pytest.approx(expected)
    assert [shown_time(each) for each in frames] == expected
    assert [second for each in frames for second in each.seconds] == [t for t in expected if t % 1 == 0]


class Card:
    """A memory card with three short chapters, and a dataset."""

    def __init__(self, folder):
        self.folder, self.cache = folder / "card", Cache.at(str(folder / "cache"))
        self.dataset = made.new_dataset(folder / "data")
        self.ids = {name: content_id(write(self.folder / name, 5 * at, 5 * at + 5)) for at, name in enumerate(NAMES)}

    def publish(self, first, *later):
        chapters = tuple(Chapter(self.ids[name], name) for name in later)
        made.walk(self.ids[first], first, chapters=chapters).publish(self.dataset)

    def work(self, *names, **values):
        sources = [Source(self.folder / name, name, **values) for name in names]
        self.plan = whole_plan(sources, self.dataset, self.cache)
        return [[path.name for path in job.footage.file.files] for job in self.plan.jobs]


@pytest.fixture
def on_card(tmp_path):
    return Card(tmp_path)


def test_the_order_in_which_files_are_hashed_does_not_matter(on_card):
    items = [Item(source, (at,)) for at, source in enumerate(find_sources([str(on_card.folder)]))]
    copies = [identify(item, on_card.cache) for item in Chapters({}, ()).linked(items)]
    for order in itertools.permutations(copies):
        (chapters := Chapters({}, ())).linked(items)
        (recording,) = [each for copy in order for each in chapters.settle(copy.item, copy)]
        assert [path.name for path in recording.media.files] == NAMES


@pytest.mark.parametrize(
    ("published", "given", "built"),
    [
        ([], NAMES, [NAMES]),
        ([], [ONE, THREE], [[ONE], [THREE]]),
        ([[ONE]], NAMES, [NAMES]),
        ([NAMES], NAMES, []),
        ([NAMES], [ONE], []),
        ([NAMES], [TWO, THREE], []),
        ([[ONE, TWO]], [TWO, THREE], [[THREE]]),
        ([[ONE], [TWO], [THREE]], NAMES, []),
        ([[ONE], [TWO]], NAMES, [[TWO, THREE]]),
        ([[TWO]], [ONE, TWO], [[ONE]]),
    ],
)
def test_no_chapter_is_lost_or_doubled(on_card, published, given, built):
    for recording in published:
        on_card.publish(*recording)
    for _ in "read", "known to the cache":
        assert (on_card.work(*given), on_card.plan.failures) == (built, [])


def test_a_recording_is_not_rebuilt_without_its_chapters(on_card):
    on_card.publish(*NAMES)
    assert on_card.work(ONE, TWO, fov_deg=80.0) == []
    assert f"needs its chapter {THREE}" in on_card.plan.failures[0].text


def test_a_flow_says_how_many_chapters_there_are_now(on_card, monkeypatch):
    monkeypatch.setattr(summary, "in_form_words", str)
    on_card.publish(ONE)
    on_card.work(*NAMES)
    assert summary.reason_for(*on_card.plan.jobs, on_card.plan) == "changed chapters from 1 to 3"


def test_a_later_chapters_gpx_is_named_as_unread(on_card):
    for name in ONE, TWO:
        (on_card.folder / name).with_suffix(".gpx").write_text(name)
    (line,) = source_lines(whole_plan(find_sources([str(on_card.folder)]), on_card.dataset, on_card.cache), [])
    assert line.text.endswith(f"first chapter: {TWO[:-4]}.gpx.")


def test_a_copy_of_the_first_chapter_does_not_cost_the_others(on_card):
    shutil.copy(on_card.folder / ONE, on_card.folder / "A.mp4")
    assert on_card.work("A.mp4", *NAMES) == [NAMES]


@pytest.mark.parametrize("content", [b"", b"cut short"])
def test_a_broken_chapter_fails_alone(on_card, content):
    (on_card.folder / TWO).write_bytes(content)
    assert [files for files in on_card.work(*NAMES) if files != [TWO]] == [[ONE], [THREE]]


def test_any_chapter_removes_the_recording_for_good(on_card):
    on_card.publish(ONE, TWO)
    assert find_video(on_card.dataset, TWO) == (on_card.ids[ONE], ONE)
    remove(on_card.dataset, on_card.cache, str(on_card.folder / TWO))
    assert on_card.work(*NAMES) == []


def test_in_an_inbox_a_chapter_waits_for_the_one_before(on_card, monkeypatch):
    def is_ready(found, name, path, *_):
        return not (path and name.endswith(TWO) and not found.waiting.append(inbox.Failure(name, "it is new")))

    monkeypatch.setattr(inbox, "_is_ready", is_ready)
    found = inbox.read_inbox(str(on_card.folder.parent), 0)
    assert [source.path.name for source in found.cities["card"]] == [ONE]


def test_in_an_inbox_a_chapter_waits_for_one_whose_copy_failed(on_card):
    (on_card.folder / ONE).write_bytes(b"")
    found = inbox.read_inbox(str(on_card.folder.parent), 0)
    assert not found.cities and [each.source for each in found.failures] == [f"card/{ONE}"]


@pytest.mark.slow
def test_a_late_chapter_gives_the_episodes_of_the_whole_walk(tmp_path):
    def episodes(project):
        assert project.with_episodes()
        return {row["t"]: row["future"][-1] for row in table(project.rows(), "episodes")}

    (tmp_path / "other").mkdir()
    whole, split = Project(tmp_path, tmp_path / "other"), Project(tmp_path, tmp_path)
    whole.build(write(tmp_path / "whole.mp4", 0, 140))
    write(split.videos / ONE, 0, 73)
    split.build("")
    write(split.videos / TWO, 73, 140)
    assert split.build("") == [ONE]
    assert episodes(split).keys() == episodes(whole).keys()
    for t, end in episodes(split).items():
        assert end == pytest.approx(episodes(whole)[t], abs=0.3)
    assert split.build("") == split.build(TWO) == []
