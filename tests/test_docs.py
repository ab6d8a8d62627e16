"""The manual's links lead somewhere, and its commands are ones that exist."""

import functools
import re
import shlex
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from wildnav_flows.cli import commands as wildnav_flows

from wildnav_data.cli.main import commands as wildnav
from wildnav_model.cli import commands as wildnav_model

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = {"wildnav": wildnav, "wildnav-model": wildnav_model, "wildnav-flows": wildnav_flows}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@functools.cache
def tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def links(page):
    """The file and the anchor of each relative link."""
    found = (urlsplit(token.attrs.get("href") or token.attrs.get("src") or "") for token in tokens(page))
    relative = [url for url in found if not url.scheme and (url.path or url.fragment)]
    return [((page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment) for url in relative]


def anchors(page):
    """As GitHub makes them."""
    titles = (tokens(page)[at + 1].content for at, token in enumerate(tokens(page)) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def code_lines(page):
    code = (token.content for token in tokens(page) if token.type in ("fence", "code_inline"))
    return [line for text in code for line in text.replace("\\\n", " ").splitlines()]


@each_page
def test_links_lead_to_files_and_headings(page):
    """The paths in papers.md are links too."""
    assert not [(path, at) for path, at in links(page) if not path.exists() or (at and at not in anchors(path))]


def test_the_readme_leads_to_every_page():
    assert set(PAGES) <= {path for path, _ in links(ROOT / "README.md")}


@each_page
def test_commands_options_and_benchmarks_exist(page):
    for line in code_lines(page):
        if called := re.match(r"(?:\S*/)?(wildnav(?:-model|-flows)?) ([a-z]+)(.*)", line):
            command, words = PROGRAMS[called[1]].commands[called[2]], shlex.split(called[3], comments=True)
            forms = command, *getattr(command, "commands", {}).values()
            options = [option for form in forms for option in form.params]
            known = {name for option in options for name in (*option.opts, *option.secondary_opts)}
            assert {flag[1] for word in words if (flag := re.match(r"\[?(--[\w-]+)\S*$", word))} <= known, line
        for module in re.findall(r"python -m (benchmarks\.\w+)", line):
            path = ROOT / module.replace(".", "/")
            assert path.is_dir() or path.with_suffix(".py").is_file(), line
