"""The page, in a real browser."""

# ruff: noqa: F811

import contextlib
import re
import warnings

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.harness.corpus import make_corpus
from tests.browser import browser, watched_page  # noqa: F401
from tests.dataset.made import CAMERA, ID, OTHER_ID, MadeWalk, jpeg, new_dataset, walk
from tests.dataset.tagged import tagged_dataset
from tests.longtail.mined import Inputs
from tests.report.conftest import EPISODES
from tests.report.reports import MARKUP, TABS, data_file, drawn, go, opened, report
from wildnav_data.screen.spans import Span
from wildnav_data.stages.rows import span_row
from wildnav_model.evaluation import evaluate

# For each link to episodes: the number that it shows, and what the page behind it would say.
LINKS = """async () => {
  document.querySelectorAll("button.more").forEach((button) => button.click());
  const stats = await loadStatistics();
  return [...document.querySelectorAll("main a[href^='#/episodes']")].map((link) => {
    const href = link.getAttribute("href");
    const filters = filtersOf(stats, Object.fromEntries(new URLSearchParams(href.split("?")[1])));
    const titled = link.getAttribute("title")?.match(/: ([\\d,]+) e/)?.[1];
    const shown = titled ?? (link.querySelector(".value, strong") ?? link).textContent;
    const [all, held] = [matchingRows(filters).length, matchingSample(stats, filters).length];
    return { href, shown, all, held, sql: episodesQuery(filters) };
  });
}"""


@pytest.fixture(scope="module")
def window(browser):
    """One for all tests, since opening one costs more than most of them."""
    with watched_page(browser) as watched:
        yield watched


def count(sql, folder):
    with contextlib.chdir(folder):
        return duckdb.sql(f"SELECT count(*) FROM ({sql.removesuffix(';')})").fetchall()[0][0]


def test_every_number_leads_to_as_many_episodes_some_of_them_sampled_and_a_query_for_all(window, study):
    links, video = {}, data_file(study.out, "videos")[0]["id"]
    groups = [f"evaluation?group={group}" for group in ("benchmark", "scenario", "meta_action", "city")]
    with opened(window, study.out) as page:
        for address in [*TABS, *groups, "evaluation?policy=2", f"video/{video}"]:
            go(page, address)
            links |= {(link["href"], link["shown"]): link for link in page.evaluate(LINKS)}
    counted = [link for link in links.values() if re.fullmatch(r"[\d,]+", link["shown"])]
    keys = {key for link in counted for key in re.findall(r"[?&](\w+)=", link["href"])}
    assert keys >= {
        "city",
        "action",
        "scenario",
        "split",
        "cluster",
        "cause",
        "scene_rarity",
        "benchmark",
        "error_1",
        "speed",
    }
    for link in counted:
        # That one counts events, and leads to all their episodes.
        if not ("collect=" in link["href"] and "set=" in link["href"]):
            assert int(link["shown"].replace(",", "")) == link["all"], link
    assert [link for link in links.values() if link["all"] and not link["held"]] == []
    cells = [link for link in links.values() if "mined_error=" in link["href"]]
    others = {link["sql"]: link for link in links.values() if link not in cells}
    for link in [*others.values(), *cells[::20]]:
        assert count(link["sql"], study.root) == link["all"], link


def test_scene_tags_are_counted_filtered_by_and_shown_with_their_scores(window, tmp_path):
    data, scores = tagged_dataset(tmp_path / "data"), tmp_path / "scores.parquet"
    evaluate.evaluate(evaluate.Request("constant-velocity", str(data), scores, ("all",)))
    report(data, "--out", tmp_path / "report", "--predictions", scores, "--sample", 10)
    with opened(window, tmp_path / "report") as page:
        for address in "labels", "evaluation?group=time_of_day":
            assert "Place" not in go(page, address)
            links = [link for link in page.evaluate(LINKS) if "time_of_day=" in link["href"]]
            assert {re.search(r"time_of_day=(\w+)", link["href"])[1] for link in links} == {"day", "night", "unknown"}
            assert all(link["held"] and count(link["sql"], tmp_path) == link["all"] for link in links)
        go(page, "episodes")
        page.select_option("#choose-weather", "rain")
        drawn(page).locator(".card").first.click()
        assert re.search(r"Time of day\s+Night\s+Weather\s+Rain\s+Surface\s+Road", drawn(page).inner_text("main"))


def test_the_long_tail_shows_the_rare_scenes_and_what_the_dataset_lacks(window, tmp_path):
    data, predictions = make_corpus(tmp_path, 1200, embedding_size=32)
    Inputs(data, predictions).mine(tmp_path / "tail", "--no-clusters")
    report(data, "--out", tmp_path / "report", "--tail", tmp_path / "tail", "--sample", 10)
    with opened(window, tmp_path / "report") as page:
        assert re.search(r"(?s)What to film next\n.*Rain\s+none at all", go(page, "tail"))
        (night,) = (link for link in page.evaluate(LINKS) if "rare_for=night" in link["href"])
        assert night["shown"] == f"Night: {count(night['sql'], tmp_path)}" and night["held"]
        page.get_by_text(night["shown"]).click()
        drawn(page).locator(".card").first.click()
        assert re.search(r"Rare for\s+[^\n]*night", drawn(page).inner_text("main"))


def test_an_action_has_one_name_everywhere_and_a_baseline_leads_to_no_other_policys_errors(window, study):
    with opened(window, study.out) as page:
        assert "Straight, keep speed + " in go(page, "tail")
        assert not re.search(r"(straight|left|right)[ _]keep", page.inner_text("main"), re.IGNORECASE)
        go(page, "evaluation")
        baselines = page.locator("tr", has_text="baseline that sees no image")
        assert baselines.count() > 0 and baselines.locator("a").count() == 0


@pytest.mark.slow
def test_filters_combine_say_how_many_are_held_and_back_undoes_them(window, study):
    rows = pq.read_table(study.data / "episodes", columns=["city", "meta_action"]).to_pylist()
    expected = sum(row["city"] == "L'Aquila" and row["meta_action"] == "straight_keep" for row in rows)
    with opened(window, study.out) as page:
        go(page, "labels")
        page.click("a.bar:has-text('Aquila')")
        drawn(page).select_option("#choose-action", "straight_keep")
        held, every = re.match(r"(\d+) of ([\d,]+) episodes", drawn(page).inner_text(".count")).groups()
        assert int(every.replace(",", "")) == expected == count(page.inner_text(".query pre"), study.root)
        assert page.locator(".card").count() == min(int(held), 24)
        assert page.evaluate("document.activeElement.tagName") != "BODY"
        page.go_back()
        assert drawn(page).locator(".chip").all_inner_texts()[0].split() == ["City", "L'Aquila", "×"]  # noqa: RUF001
        page.go_back()
        assert drawn(page).inner_text("h1") == "Labels"
        assert page.evaluate("scrollY") > 0
        assert f"of {EPISODES:,} episodes" in go(page, "episodes")
        assert "No episode matches" in go(page, "episodes?city=Atlantis")
        go(page, "dropped?reason=close_up")
        assert count(page.text_content(".query pre"), study.root) == page.locator(".card").count() == 6


@pytest.mark.slow
def test_the_keyboard_opens_the_worst_episode_and_steps_to_the_next(window, study):
    worst = pq.ParquetFile(study.predictions).read().sort_by([("ade", "descending")])["episode_id"].to_pylist()
    with opened(window, study.out) as page:
        go(page, "episodes?order=error_1")
        page.focus(".card")
        page.keyboard.press("Enter")
        page.wait_for_selector(f"code:text('{worst[0]}')")
        page.keyboard.press("ArrowRight")
        page.wait_for_selector(f"code:text('{worst[1]}')")
        assert "In the long tail" in go(page, f"episode/{data_file(study.out, 'tail')['worst'][0]}")


@pytest.mark.slow
def test_no_view_is_wider_than_a_phone_and_the_theme_follows_the_system(window, study):
    episode, video = data_file(study.out, "summary")["featured"][0], data_file(study.out, "videos")[0]["id"]
    with opened(window, study.out, width_px=360, color_scheme="dark") as page:
        for address in [*TABS, f"episode/{episode}", f"video/{video}"]:
            go(page, address)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
        brightness = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
        assert page.evaluate(brightness) < 50
        page.click("#theme")
        assert page.evaluate(brightness) > 200


def test_markup_shows_as_text_and_only_web_addresses_are_links(window, marked_up):
    with opened(window, marked_up) as page:
        expected = {
            "overview": [MARKUP],
            "labels": [MARKUP],
            "videos": [f"{MARKUP}.mp4"],
            "episodes?order=time": [f"{MARKUP}.mp4"],
            f"episode/{ID}-000004": [f"plan {MARKUP}", f"said {MARKUP}", f"{MARKUP}, center"],
            "dropped?reason=cut": [f"detail {MARKUP}"],
            f"video/{ID}": [f"detail {MARKUP}", "javascript:alert(1)"],
        }
        for address, texts in expected.items():
            go(page, address)
            assert all(text in page.text_content("main") for text in texts), address
            assert page.locator("main b, main script, img[src=x], main a[href]:not([href^='#/'])").count() == 0
        go(page, f"video/{OTHER_ID}")
        assert page.get_attribute("main a[target]", "href") == "https://example.org/watch?v=1"
        go(page, "overview")
        page.click("a.bar:has-text('script')")
        assert drawn(page).inner_text(".count").startswith("1 video ")


def test_paths_are_drawn_where_the_camera_sees_them_beside_the_five_right_images(window, marked_up):
    yaws = 0.03 * np.arange(1, 6)
    future = 1.3 / 0.03 * np.column_stack([np.sin(yaws), 1 - np.cos(yaws)])
    expected = [position for position in CAMERA.project(future) if position[1] <= 1]
    with opened(window, marked_up) as page:
        go(page, f"episode/{OTHER_ID}-000005")
        image = page.locator(".frame img").bounding_box()
        for kind in "truth", "predicted":
            dots = [dot.bounding_box() for dot in page.locator(f".path.{kind} circle").all()]
            middles = [[dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2] for dot in dots]
            seen = np.subtract(middles, [image["x"], image["y"]]) / [image["width"], image["height"]]
            assert seen == pytest.approx(np.array(expected), abs=0.006)
        assert page.locator(".object").count() == page.locator(".pin").count() == 1
        sources = [image.get_attribute("src") for image in page.locator(".strip img").all()]
    assert sources == [f"pictures/{OTHER_ID}-{t:06d}.jpg" for t in range(1, 6)]
    assert (marked_up / sources[-1]).read_bytes() == jpeg(5)


def test_a_policy_that_diverged_is_shown_without_its_paths(window, tmp_path):
    MadeWalk(walk().video, 15).publish(new_dataset(tmp_path / "data"))
    ids = pq.read_table(tmp_path / "data/episodes")["episode_id"].to_pylist()
    values = [np.nan, np.inf, 1e30, 1.0, 1.0, 1.0]
    rows = [
        {"episode_id": one, "waypoints": [[value, -value]] * 5, "ade": value, "fde": value}
        for one, value in zip(ids, values, strict=True)
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "said.parquet")
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        report(tmp_path / "data", "--out", tmp_path / "report", "--predictions", tmp_path / "said.parquet")
    with opened(window, tmp_path / "report") as page:
        for address in ["evaluation", "episodes?order=error_1", *(f"episode/{one}" for one in ids[:3])]:
            go(page, address)
        assert page.locator(".path.truth circle").count() > page.locator(".path.predicted circle").count() == 0


class DroppedWalk(MadeWalk):
    def frames(self):
        return []

    def spans(self):
        yield span_row(self.video, Span(0, self.seconds, "static_camera"), None)


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (None, {"overview": "wildnav build", "tail": "wildnav mine", "evaluation": "wildnav-model eval"}),
        (
            DroppedWalk(walk().video),
            {"episodes": "No episodes yet", "dropped": "Walk forward", f"video/{ID}": "no path"},
        ),
        (MadeWalk(walk().video, 15, objects=None), {"labels": "No detector", f"episode/{ID}-000004": "No detector"}),
    ],
    ids=["empty", "nothing kept", "no detector"],
)
def test_a_dataset_that_lacks_something_says_how_to_get_it(window, tmp_path, made, expected):
    (tmp_path / "data/.staging").mkdir(parents=True)
    if made:
        made.publish(new_dataset(tmp_path / "data"))
    report(tmp_path / "data", "--out", tmp_path / "report")
    with opened(window, tmp_path / "report") as page:
        for address in dict.fromkeys([*TABS, *expected]):
            assert expected.get(address, "") in go(page, address)
