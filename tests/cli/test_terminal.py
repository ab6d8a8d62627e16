import re

from rich.console import Console

from tests.cli.command import wildnav
from tests.video import site
from wildnav_data.builder.build import Build, make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.cli import terminal
from wildnav_data.pipeline.local import ThreadExecutor


def test_a_wait_joins_the_bars_that_are_shown(monkeypatch):
    shown = Console(force_terminal=True, stderr=True)
    monkeypatch.setattr(terminal, "console", lambda stderr=False: shown)
    with terminal.progress_bars() as bars:
        bars.add_task("all")
        with terminal.waiting("Loading"):
            assert [task.description for task in bars.tasks] == ["all", "Loading"]
        assert [task.description for task in bars.tasks] == ["all"]
    with terminal.progress_bars() as later:
        assert later.tasks == []


def test_the_overall_count_follows_a_playlist_as_it_expands(tmp_path):
    with site.serving(tmp_path) as web:
        entries = "".join(f'<item><title>{n}</title><enclosure url="{web.url}/{n}.mp4"/></item>' for n in range(3))
        (tmp_path / "feed.xml").write_text(f'<?xml version="1.0"?><rss><channel>{entries}</channel></rss>')
        for name in "0.mp4", "1.mp4":
            (tmp_path / name).write_text(f"{name} is no video, and the third is gone")
        options = BuildOptions((f"{web.url}/feed.xml",), str(tmp_path / "data"), detect=False, keep_faces=True)
        build, counts = Build(options, make_plan(options), executor=ThreadExecutor(1)), []
        outcome = build.run(lambda _, attempt: attempt(lambda _: None), on_count=lambda *count: counts.append(count))
    assert len(outcome.failures) == 3
    assert (counts[0], counts[-1]) == ((0, 1), (3, 3))
    assert {total for _, total in counts} == {1, 3}


def test_help_imports_none_of_the_work():
    imported = set(re.findall(r"\| +(\w+)$", wildnav("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}), re.MULTILINE))
    assert "click" in imported
    assert not imported & {"av", "cv2", "numba", "numpy", "pyarrow", "pydantic", "scipy", "torch"}
