import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.video.site import serving
from wildnav_data.video.sources import Source, find_sources
from wildnav_data.video.web import Site
from wildnav_format.errors import SourceError, UsageError


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def from_manifest(folder, text):
    (folder / "list.CSV").write_bytes(text if isinstance(text, bytes) else text.encode())
    return find_sources([str(folder / "list.CSV")])


def test_a_folder_gives_its_videos_and_audio(tmp_path):
    wanted = ["[a].mp4", "b/c/walk.MOV", "song.m4a", "walk.Mts"]
    touch(tmp_path, *wanted, "._walk.mp4", ".trash/a.mp4", "__MACOSX/a.mp4", "manifest.csv", "a.reference.csv", "a.jpg")
    touch(tmp_path, "walk.Plans.MP4")
    assert [source.name for source in find_sources([str(tmp_path), str(tmp_path / "walk.Mts")])] == wanted


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges")
def test_linked_folders_are_searched_once(tmp_path):
    touch(tmp_path, "drive/a.mp4", "in/b.mp4")
    (tmp_path / "in/more").symlink_to(tmp_path / "drive")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    assert [source.name for source in find_sources([str(tmp_path / "in")])] == ["b.mp4", "more/a.mp4"]


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("gone.mp4", "does not exist"),
        ("", "does not exist"),
        (".", "no video"),
        ("s3://key:secret@b/a.mp4", "password"),
    ],
)
def test_a_wrong_argument_is_named(tmp_path, monkeypatch, argument, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=cause) as error:
        find_sources([argument])
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "path,city,platform,fov_deg,camera_height_m\nday 1/a.mp4,São Paulo,walk,81.5,1.6\n",
        "\ufeffpath,city,platform,fov_deg,camera_height_m\r\nday 1\\a.mp4,Sa\u0303o Paulo,walk,81.5,1.6\r\n,,,,\r\n",
        "sep=;\npath;city;platform;fov_deg;camera_height_m\n\nday 1/a.mp4;São Paulo;walk;81,5;1,6\n",
        "Walks\n\nPath\tCity\tPLATFORM\tFOV (deg)\tCamera height m\n./day 1/a.mp4\tSão Paulo \tWalk\t81.5°\t1.6 m",
        'notes, "path", city, platform, fov_deg, camera_height_m, poses,\n'
        '"a, b", day 1/a.mp4, São Paulo, walk, "81,5", 1.6',
        "Path,D:/walks\npath,city,platform,fov_deg,camera_height_m\nday 1/a.mp4,São Paulo,walk,81.5,1.6,,\n",
        "# path,city,platform,fov_deg,camera_height_m\n\u202aday 1/a.mp4,São Paulo\u200b,walk,81.5,\uff11.6\n",
        "```csv\n# path,city,country,platform,fov_deg,camera_height_m\npath,city,platform,fov_deg,camera_height_m\n"
        "day 1/a.mp4,São Paulo,walk,81.5,1.6\n\ufeffpath,city,platform,fov_deg,camera_height_m\n```",
    ],
)
def test_spreadsheet_dialects_agree(tmp_path, text):
    expected = Source(
        tmp_path / "day 1/a.mp4", "day 1/a.mp4", "São Paulo", platform="walk", fov_deg=81.5, camera_height_m=1.6
    )
    assert from_manifest(tmp_path, text) == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("t,x,y\n0,0,0", "no header row has a 'path'"),
        ("path\n", "lists no video"),
        ("path,city\na.mp4,São".encode("cp1252"), "CSV UTF-8"),
        ("path,ctiy\na.mp4,Rome", "line 1.*'ctiy'.*'city'"),
        ("path,fov\na.mp4,70", "'fov'.*'fov_deg'"),
        ("path,licence\na.mp4,MIT", "'licence'.*'license'"),
        ("path,camera_height_cm\na.mp4,160", "'camera_height_m'"),
        ("path,city,City\na.mp4,A,B", "'city' twice"),
        ("Title\npath,fov_deg\n\na.mp4,1.2", "line 4 has fov_deg '1.2'.*20 to 170"),
        ("path,fov_deg\na.mp4,nan", "line 2 has fov_deg 'nan'"),
        ("path,camera_height_m\na.mp4,165", "'165'.*metres"),
        ("path,camera_height_m\na.mp4,1,65", "line 2 .*'1,65' is one number"),
        ("path,camera_height_m,notes\na.mp4,1,65 m,", "line 2 .*'1,65 m' is one number"),
        ("path,fov_deg,camera_height_m\na.mp4,81,5,", "line 2 .*'81,5' is one number"),
        ("path,city\na.mp4,#N/A", "line 2 has city '#N/A'"),
        ("path,camera_height_m,\na.mp4,1,65", "line 2 has '65' beyond the last column"),
        ("path,platform\na.mp4,bike", "'bike'.*walk, drive, robot"),
        ("path,split\na.mp4,dev", "'dev'.*train"),
        ("path,poses\n.,a.txt", "gives poses to a folder"),
        ("path,poses,poses_metric\na.mp4,a.txt,maybe", "one of yes, no"),
        ('path,poses,poses_rate_hz\na.mp4,a.txt,"1,000"', "decimals or thousands"),
        ("path,city\n,Rome", "line 2 has no usable path"),
        ('path,city\na.mp4,"Rome\nb.mp4,Oslo', "line 2.*quotation"),
        ("path,city\na.mp4,Rome\n./a.mp4,Oslo", "lines 2 and 3"),
    ],
)
def test_a_wrong_manifest_is_explained(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        from_manifest(tmp_path, text)


def test_the_most_specific_row_describes_a_file(tmp_path):
    touch(tmp_path, "italy/a.mp4", "italy/rome/b.mp4", "italy/rome/c.mp4")
    sources = from_manifest(tmp_path, "path,city\nitaly,Milan\nitaly/rome/,Rome\nitaly/rome/c.mp4,Vatican\ngone.mp4,\n")
    assert [(source.name, source.city) for source in sources] == [
        ("gone.mp4", None),
        ("italy/a.mp4", "Milan"),
        ("italy/rome/b.mp4", "Rome"),
        ("italy/rome/c.mp4", "Vatican"),
    ]
    assert find_sources([str(tmp_path / "italy"), str(tmp_path / "list.CSV")]) == sources


def test_manifests_agree_in_any_order(tmp_path):
    touch(tmp_path, "italy/a.mp4", "italy/rome/b.mp4", "x/y/z/c")
    lists = {
        "x/y/z/all.csv": "../../../italy,Milan",
        "italy/some.csv": "rome,Rome",
        "other.csv": "italy/rome,Oslo",
    }
    for name, row in lists.items():
        (tmp_path / name).write_text(f"path,city\n{row}")
    everything, some, other = (str(tmp_path / name) for name in lists)
    for arguments in ([everything, some], [some, everything]):
        assert [source.city for source in find_sources(arguments)] == ["Milan", "Rome"]
    with pytest.raises(UsageError, match=r"some\.csv: lines 2 and 2 of .*other\.csv"):
        find_sources([some, other])


@pytest.mark.parametrize(("stored", "typed"), [("Sa\u0303o", "São"), ("São", "Sa\u0303o")])
def test_an_accent_is_found_however_it_is_stored(tmp_path, stored, typed):
    touch(tmp_path, f"{stored}/東京 1.mp4", f"{stored}.txt")
    (source,) = from_manifest(tmp_path, f"path,poses\n{typed}/東京 1.mp4,{typed}.txt")
    assert (source.name, source.path.exists(), source.poses.exists()) == ("São/東京 1.mp4", True, True)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere names are Unicode in any locale")
def test_a_locale_that_cannot_spell_a_name_is_blamed(tmp_path):
    from_manifest(tmp_path, "path\n東京.mp4")
    code = "from wildnav_data.video.sources import find_sources; import sys; find_sources(sys.argv[1:])"
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run = subprocess.run([sys.executable, "-c", code, tmp_path / "list.CSV"], env=ascii_only, capture_output=True)
    assert run.stderr.endswith(b"set PYTHONUTF8=1\n")


def test_a_workbook_is_not_taken_for_a_video(tmp_path):
    touch(tmp_path, "list.XLSX")
    with pytest.raises(UsageError, match="CSV UTF-8"):
        find_sources([str(tmp_path / "list.XLSX")])


def test_names_never_show_where_files_lie(tmp_path):
    touch(tmp_path, "ana/films/d.mp4", "lists/x")
    rows = ["path", str(tmp_path / "ana/a.mp4"), "../ana/b.mp4", "~/c.mp4", str(tmp_path / "ana/films")]
    sources = from_manifest(tmp_path / "lists", "\n".join([*rows, r"C:\Users\ana\e.mp4"]))
    assert [source.name for source in sources] == ["a.mp4", "b.mp4", "c.mp4", "d.mp4", "e.mp4"]
    assert sources[2].path == Path.home() / "c.mp4"


def test_a_rerun_with_nothing_to_do_needs_no_heavy_import():
    modules = ", ".join(f"wildnav_data.video.{name}" for name in ("sources", "identity", "info", "clips"))
    code = f"import sys, {modules}; print(sorted({{'av', 'cv2', 'numpy'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


PAGE = """<html><script type="application/ld+json">{"@context": "https://schema.org", "@type": "VideoObject",
"name": "A walk", "duration": "PT%dH", "contentUrl": "%s/walk.mp4"}</script></html>"""


def test_a_video_that_is_said_to_be_too_long_is_refused_before_its_download(tmp_path):
    """Whole downloads are tested with the pipeline."""
    pytest.importorskip("yt_dlp")
    (tmp_path / "walk.mp4").write_bytes(b"\0")
    with serving(tmp_path) as server, closing(Site(720)) as site:
        for hours in (23, 25):
            (tmp_path / f"{hours}.html").write_text(PAGE % (hours, server.url))
        assert site.follow({"_type": "url", "url": f"{server.url}/23.html"})["duration"] == 23 * 3600
        with pytest.raises(SourceError, match="24 hours"):
            site.follow({"_type": "url", "url": f"{server.url}/25.html"})
