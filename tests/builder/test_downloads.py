"""Web sources through the real yt-dlp, from a site on loopback."""

import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import av
import duckdb
import numpy as np
import pytest

from tests.builder.support import FIRST_CLIP, run_with, whole_plan
from tests.dataset.made import SETTINGS, new_dataset, walk
from tests.s3_server import s3, s3_server  # noqa: F401
from tests.video.site import serving
from wildnav_data.builder.removal import recover, remove
from wildnav_data.builder.single import single_footage
from wildnav_data.builder.verification import verify
from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.commit import write_description
from wildnav_data.io.entry import Entry
from wildnav_data.pipeline.cache import Cache
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.anonymize import Anonymize
from wildnav_data.stages.publish import publish
from wildnav_data.video.identity import content_id
from wildnav_data.video.probe import probe
from wildnav_data.video.sources import find_sources
from wildnav_format.errors import SourceError, TeacherError
from wildnav_format.urls import scrubbed

pytest.importorskip("yt_dlp")

SIZES = {360: (640, 360), 720: (1280, 720), 1080: (1920, 1080)}


def record(path, size=(64, 48), shade=90):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, {"preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = size
        for _ in range(4):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((*size[::-1], 3), shade, np.uint8))))
        container.mux(stream.encode())


def hls(*segments, end="#EXT-X-ENDLIST"):
    return "\n".join(["#EXTM3U", "#EXT-X-TARGETDURATION:1", *(f"#EXTINF:1,\n{name}" for name in segments), end])


def dash(kind, sizes):
    tracks = "".join(
        f'<Representation id="{name}" codecs="avc1.42c01f" bandwidth="{width * height}" width="{width}" '
        f'height="{height}"><BaseURL>{name}.mp4</BaseURL></Representation>'
        for name, (width, height) in sizes.items()
    )
    return (
        f'<?xml version="1.0"?><MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="{kind}"><Period>'
        f'<AdaptationSet mimeType="video/mp4">{tracks}</AdaptationSet><AdaptationSet mimeType="audio/mp4">'
        '<Representation id="sound" codecs="mp4a.40.2" bandwidth="9"><BaseURL>sound.m4a</BaseURL></Representation>'
        "</AdaptationSet></Period></MPD>"
    )


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    record(folder / "a.mp4")
    record(folder / "b.mp4", shade=150)
    record(folder / "upright.mp4", (720, 1280))
    (folder / "cut.mp4").write_bytes((folder / "a.mp4").read_bytes()[:-200])
    for name, size in SIZES.items():
        record(folder / f"{name}.mp4", size)
        record(folder / f"{name}.ts", size)
        (folder / f"{name}.m3u8").write_text(hls(f"{name}.ts"))
    with serving(folder) as site:
        items = (f'<item><enclosure url="{site.url}/{name}.mp4?token=hush"/></item>' for name in ("a", "gone", "b"))
        variants = (f"#EXT-X-STREAM-INF:BANDWIDTH={w * h},RESOLUTION={w}x{h}\n{h}.m3u8" for w, h in SIZES.values())
        pages = {
            "feed.xml": f'<?xml version="1.0"?><rss><channel><title>*東京*</title>{"".join(items)}</channel></rss>',
            "page.html": '<html><body><video src="a.mp4"></video><video src="b.mp4"></video></body></html>',
            "master.m3u8": "\n".join(["#EXTM3U", *variants]),
            "live.m3u8": hls("360.ts", end=""),
            "gap.m3u8": hls("360.ts", "gone.ts"),
            "tracks.mpd": dash("static", SIZES),
            "upright.mpd": dash("static", {"upright": (720, 1280), 360: (360, 640)}),
            "sharp.mpd": dash("static", {1080: SIZES[1080]}),
            "live.mpd": dash("dynamic", SIZES),
        }
        for name, text in pages.items():
            (folder / name).write_text(text, encoding="utf-8")
        site.folder = folder
        yield site


class Project:
    def __init__(self, folder, site):
        self.folder, self.site = folder, site
        self.dataset, self.cache = new_dataset(folder / "data"), Cache.at(str(folder / "cache 100%"))

    def plan(self, *pages, layer=None, dry_run=False):
        self.site.asked.clear()
        sources = find_sources([f"{self.site.url}/{page}" if isinstance(page, str) else str(page) for page in pages])
        return whole_plan(sources, self.dataset, self.cache, [SETTINGS, layer or {}], False, dry_run)

    def build(self, *pages):
        plan = self.plan(*pages)
        write_description(plan.dataset, plan.description)
        for job in plan.jobs:
            made = walk()
            made.video, made.seconds = job.video, 35
            publish(job, made.measured(job.settings), made.frames(), made.spans())
        refresh_card(plan.dataset)
        plan.downloaded.close()
        return plan

    def written(self):
        return [path.read_bytes() for path in self.folder.rglob("*") if path.is_file() and path.suffix != ".csv"]


@pytest.fixture
def project(tmp_path, served):
    return Project(tmp_path, served)


def test_a_playlist_is_not_downloaded_again_and_a_dead_entry_fails_alone(project):
    url = project.site.url
    dry = project.plan("feed.xml", dry_run=True)
    assert (dry.downloads, dry.jobs, project.written()) == ({f"{url}/a.mp4", f"{url}/b.mp4"}, [], [])

    plan = project.build("feed.xml")
    assert [(job.video.source, job.video.url) for job in plan.jobs] == [(f"{url}/{n}.mp4",) * 2 for n in "ab"]
    assert plan.jobs[0].video.video_id == content_id(project.site.folder / "a.mp4")
    ((source, cause),) = [(failure.source, failure.text) for failure in plan.failures]
    assert (source, "404" in cause, "hush" in cause) == (f"{url}/gone.mp4", True, False)
    assert not any(b"hush" in data for data in project.written())
    data = project.dataset.store.root
    query = f"SELECT channel FROM '{data}/videos/*.parquet' LEFT JOIN '{data}/origins/*.json' USING (video_id)"
    assert duckdb.sql(query).fetchall() == [("*東京*",)] * 2
    assert "| \\*東京\\* | 2 |" in project.dataset.store.read("README.md").decode()
    assert verify(project.dataset).faults == []

    shutil.rmtree(project.cache.store.root)
    again = project.plan("feed.xml")
    assert (again.jobs, len(again.unchanged), sorted(project.site.asked)) == ([], 2, ["feed.xml", "gone.mp4"])
    plan = project.plan("a.mp4?token=new", layer={"video": {"jpeg_quality": 50}})
    assert [content_id(job.footage.file.path) for job in plan.jobs] == [content_id(project.site.folder / "a.mp4")]


def test_another_address_of_a_published_video_is_downloaded_once(project):
    project.build("a.mp4")
    video = (project.site.folder / "a.mp4").read_bytes()
    for is_asked in True, False:
        plan = project.plan("a.mp4?mirror=2")
        assert ("is a duplicate" in plan.skipped[0].text, bool(project.site.asked)) == (True, is_asked)
        assert video not in project.written()


def test_a_playlists_default_city_is_only_for_entries_that_have_none(project):
    (manifest := project.folder / "list.csv").write_text(f"path,city\n{project.site.url}/a.mp4,New York\n")
    project.build(manifest)
    (feed,) = find_sources([f"{project.site.url}/feed.xml"])
    plan = whole_plan([replace(feed, default_city="nyc")], project.dataset, project.cache, [], reprocess=False)
    assert [video.city for video in (*plan.unchanged, *(job.video for job in plan.jobs))] == ["New York", "nyc"]


def test_with_published_only_new_entries_are_not_downloaded(project):
    project.build("a.mp4")
    project.site.asked.clear()
    sources = find_sources([f"{project.site.url}/feed.xml"])
    plan = whole_plan(sources, project.dataset, project.cache, [], reprocess=True, published_only=True)
    assert (plan.jobs, plan.failures, len(plan.unchanged)) == ([], [], 1)
    assert not list(Path(project.cache.store.root).glob("temporary/*"))


def test_remove_stops_another_download(project):
    project.build("a.mp4")
    video = (project.site.folder / "a.mp4").read_bytes()
    remove(project.dataset, project.cache, f"{project.site.url}/a.mp4?signature=other")
    assert (video in project.written(), project.dataset.origins()) == (False, {})
    shutil.rmtree(project.cache.store.root)
    plan = project.plan("a.mp4")
    assert (plan.jobs, project.site.asked, "it was removed" in plan.skipped[0].text) == ([], [], True)
    assert project.plan("a.mp4?under=another-name").jobs == []
    assert video not in project.written()


def test_remove_finds_what_was_made_of_downloads_that_were_never_published(project):
    project.build("b.mp4")
    for limit in 720, 360:
        (job,) = project.plan("master.m3u8", layer={"video": {"download_height_px": limit}}).jobs
        job.footage.entry(Anonymize, FIRST_CLIP).save(b"its images")
    remove(project.dataset, project.cache, f"{project.site.url}/master.m3u8")
    assert not any(b"its images" in data for data in project.written())
    assert "it was removed" in project.plan("master.m3u8").skipped[0].text


@pytest.mark.parametrize("error", [SourceError("no video"), TeacherError("down"), OSError(28, "full"), None])
def test_a_download_goes_as_soon_as_its_video_is_built_or_has_failed(project, error):
    plan = project.plan("a.mp4")
    assert plan.jobs[0].footage.file.path.exists()
    outcome = run_with(plan, Mock(side_effect=error))
    assert (len(outcome.failures), plan.jobs[0].footage.file.path.exists()) == (bool(error), False)


def test_the_next_command_deletes_what_dead_runs_and_old_releases_left_and_no_more(project):
    living, cache = project.plan("a.mp4"), project.cache
    (job,) = living.jobs
    cache.store.put(f"temporary/{'d' * 32}/0123", b"unblurred", via="part")
    Entry(cache.store, "downloads/0123456789abcdef").save(job.dataset.precondition.origin)
    cache.store.put(f"stages/{job.video.video_id}/download", b"unblurred", via="part")
    cache.store.put("downloads/fedcba9876543210.part/video.part", b"unblurred", via="part")
    own = ["downloads/walk.mp4", "downloads/holiday/a.jpg", "temporary/notes/a.txt"]
    for name in own:
        cache.store.put(name, b"the user's", via="part")
    recover(project.dataset, cache)
    assert all(map(cache.store.is_file, own))
    assert b"unblurred" not in project.written() and job.footage.file.path.exists()


@pytest.mark.parametrize("keep_faces", [False, True])
def test_track_and_predict_leave_nothing_unblurred(project, keep_faces):
    (source,) = find_sources([f"{project.site.url}/a.mp4"])
    settings = resolve_settings({"perceive": {"keep_faces": keep_faces}})
    with single_footage(source, settings, project.cache) as footage:
        assert content_id(footage.file.path) == content_id(project.site.folder / "a.mp4")
        (images := footage.entry(Anonymize, FIRST_CLIP)).save(b"its images")
    assert (footage.file.path.exists(), images.is_whole()) == (False, not keep_faces)


@pytest.mark.parametrize(
    ("page", "limit", "file"),
    [
        ("master.m3u8", None, "720.ts"),
        pytest.param("master.m3u8", 1080, "1080.ts", marks=pytest.mark.slow),
        ("tracks.mpd", None, "720.mp4"),
        pytest.param("upright.mpd", None, "upright.mp4", marks=pytest.mark.slow),
    ],
)
def test_only_the_sharpest_track_within_the_limit_is_fetched(project, monkeypatch, page, limit, file):
    monkeypatch.setenv("PATH", "")  # no ffmpeg
    plan = project.plan(page, layer=limit and {"video": {"download_height_px": limit}})
    (job,) = plan.jobs
    assert [name for name in project.site.asked if not name.endswith((".m3u8", ".mpd"))] == [file]
    info = probe(job.footage.file.path)
    assert min(info.width, info.height) == (limit or 720)


def test_what_cannot_be_had_whole_is_refused_and_not_kept(project):
    causes = {
        "cut.mp4": "truncated",
        "gap.m3u8": "cannot be downloaded",
        "live.m3u8": "live stream",
        "live.mpd": "live stream",
        "sharp.mpd": "--max-height 1080",
    }
    plan = project.plan(*causes)
    for failure, words in zip(plan.failures, causes.values(), strict=True):
        assert words in failure.text
    assert not any(project.written())


def test_a_manifest_describes_the_videos_of_a_page_and_outranks_the_site(project, monkeypatch):
    from yt_dlp.extractor.generic import GenericIE

    extract = GenericIE._real_extract
    stated = {"license": "CC BY", "uploader": "Ana"}
    monkeypatch.setattr(GenericIE, "_real_extract", lambda *arguments: extract(*arguments) | stated)
    url, manifest = project.site.url, project.folder / "list.csv"
    manifest.write_text(f"path,city,license\n{url}/page.html,Rome,MIT\n{url}/360.mp4,Oslo,\n")
    jobs = project.plan(manifest).jobs
    assert [(job.video.source, job.video.city, job.video.license) for job in jobs] == [
        (f"{url}/360.mp4", "Oslo", "CC BY"),
        (f"{url}/a.mp4", "Rome", "MIT"),
        (f"{url}/b.mp4", "Rome", "MIT"),
    ]
    assert jobs[0].dataset.precondition.origin.channel == "Ana"


@pytest.mark.slow
def test_a_download_goes_where_other_machines_can_read_it(project, s3):  # noqa: F811
    project.cache = Cache.at(s3)
    plan = project.plan("b.mp4")
    (job,) = plan.jobs
    assert str(job.footage.file.path).startswith(s3)
    assert probe(job.footage.file.path) == probe(project.site.folder / "b.mp4")
    plan.downloaded.close()
    assert project.cache.store.files("temporary") == {}


def test_signed_addresses_that_differ_only_in_their_query_are_two_videos():
    sources = find_sources([f"http://me:hush@127.0.0.1/get?key={name}&sig=hush" for name in "ab"])
    assert len({source.name for source in sources}) == 2
    assert "hush" not in repr(sources) + scrubbed(f"[generic] get?sig=hush: no '{sources[0].address}'")
