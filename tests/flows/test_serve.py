"""One server, used as a data engineer would use it. The tests follow on from each other."""

import re
import shlex
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from tests.browser import TIMEOUT_MS, browser, watched_page  # noqa: F401
from tests.cli.command import snapshot, table, wildnav
from tests.dataset.made import all_rows, new_dataset, walk
from tests.flows.serving import QUICK_CONFIG, calling, render, serving, until, wildnav_flows
from tests.video import site
from wildnav_data.screen.spans import REASONS
from wildnav_data.video.identity import content_id
from wildnav_model.recipes import RECIPES

pytestmark = pytest.mark.slow
expect.set_options(timeout=TIMEOUT_MS)

ODD = "<b>[a](b) *路* {name} 100%|```"
KEY = "a-key-that-must-not-be-stored"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    render(root / "inbox" / "Lisbon" / f"{ODD}.mp4", seed=1)
    (root / "inbox" / "Lisbon" / f"bad {ODD}.mp4").write_text("not a video")
    (root / "config.yaml").write_text(QUICK_CONFIG)
    trainer = shlex.join([sys.executable, str(Path(__file__).with_name("slow_trainer.py")), KEY])
    options = ["--inbox=inbox", "--dataset=data", "--config=config.yaml", "--settle-minutes=0", "--workers=1"]
    in_half_a_day = f"--cron=0 {(datetime.now(UTC).hour + 12) % 24} * * *"
    with serving(root, *options, in_half_a_day, f"--model-command={trainer}") as served:
        yield served


@pytest.fixture(scope="module")
def call(served):
    with calling(served) as call:
        yield call


def publish(served, folder, *names, **values):
    """Made-up videos of `folder`/Oslo, in the dataset `folder`-data. Only their labels can be redone."""
    for name in names:
        path = served.root / folder / "Oslo" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"the bytes of {name}")
        walk(content_id(path), name, city="Oslo", **values).publish(new_dataset(served.root / f"{folder}-data"))
    return {"dataset": f"{folder}-data"}


def videos(served):
    return {row["city"]: row for row in table(all_rows(served.root / "data"), "videos")}


def test_a_city_is_built_from_the_form_and_a_bad_video_shows(served, call, browser):  # noqa: F811
    with watched_page(browser, viewport={"width": 1280, "height": 1500}) as seen:
        page = seen.page
        page.goto(f"{served.origin}/deployments/deployment/{served.deployment('build-city')['id']}/run")
        page.get_by_role("textbox", name="City").fill("Lisbon")
        page.get_by_role("textbox", name="Source").fill("inbox/Lisbon\n")
        page.get_by_label("Camera height").fill("1.5")
        page.screenshot(path=served.root / "form.png")
        for _ in range(10):  # the server is unavailable while SQLite is locked
            with page.expect_response("**/create_flow_run") as created:
                page.get_by_role("button", name="Submit").click()
            if created.value.status != httpx.codes.SERVICE_UNAVAILABLE:
                break
        assert created.value.ok, created.value.text()
        run = created.value.json()["id"]

        page.goto(f"{served.origin}/runs/flow-run/{run}")
        assert served.ended(run) == ("FAILED", "1 video built, 0 up to date, 1 failed.")
        page.get_by_text("Failed", exact=True).first.wait_for()
        page.screenshot(path=served.root / "run.png")

        # The page draws an artifact more than once, so only assertions that try again are safe.
        page.goto(f"{served.origin}/artifacts/artifact/{served.artifact(run)['id']}")
        artifact = page.get_by_test_id("markdown-display")
        for row, name in enumerate([f"bad {ODD}.mp4", f"{ODD}.mp4"]):
            expect(artifact.locator("td:first-child").nth(row)).to_have_text(name)
        page.screenshot(path=served.root / "artifact.png")
        expect(artifact.locator("table").last.get_by_role("cell", name="odometry")).to_have_count(1)
        # No image, as its heads are not blurred.
        expect(artifact.filter(has=page.locator("td"), has_not=page.locator("a, b, em, code, img"))).to_have_count(1)

        blurred = call("reprocess", **publish(served, "shown", f"{ODD}.mp4"), settings={"goal": "paper"})
        page.goto(f"{served.origin}/artifacts/artifact/{served.artifact(blurred)['id']}")
        expect(artifact.locator("img")).to_have_count(6)
        for index in range(6):
            expect(artifact.locator("img").nth(index)).to_have_js_property("naturalWidth", 32)
        expect(artifact.locator("td:has(img)").first).to_contain_text(f"{ODD}.mp4 at ")
    assert seen.outside == []
    assert served.task_runs(run, 2) == {f"{ODD}.mp4": ("COMPLETED", 1), f"bad {ODD}.mp4": ("FAILED", 1)}
    assert videos(served)["Lisbon"]["given_camera_height_m"] == 1.5
    assert not any("Traceback" in line for line in served.logs(run))


def test_a_videos_stages_lie_under_it_with_their_states_and_times(served):
    (run,) = (run["id"] for run in served.runs("build-city"))
    stages = served.stage_runs(run, f"{ODD}.mp4", "publish")
    assert {"hash", "probe", "track", "odometry", "deduplicate", "screen"} < stages.keys()
    assert {stage["state_name"] for stage in stages.values()} == {"Completed"}
    assert stages["probe"]["start_time"] < stages["track"]["end_time"] < stages["publish"]["start_time"]
    assert any(re.search(r"1 task, [\d.]+ s in workers", line) for line in served.logs(run))
    nodes = dict(served.http.get(f"/flow_runs/{run}/graph-v2").json()["nodes"])
    parents = {
        name: [nodes[parent["id"]]["label"] for parent in nodes[stage["id"]]["encapsulating"]]
        for name, stage in stages.items()
    }
    assert parents == dict.fromkeys(stages, [f"{ODD}.mp4"]) | {"hash": []}  # noqa: RUF024
    bad = served.stage_runs(run, f"bad {ODD}.mp4", "probe")
    assert {name: stage["state_type"] for name, stage in bad.items()} == {"hash": "COMPLETED", "probe": "FAILED"}
    assert "not a video" in bad["probe"]["state"]["message"]


def test_cached_stages_say_so_and_a_failed_download_is_a_failed_task_run(served, call):
    with site.serving(served.root / "inbox") as web:
        gone = f"{web.url}/gone.mp4"
        (served.root / "again.csv").write_text(f"path,camera_height_m\ninbox/Lisbon/{ODD}.mp4,1.5\n{gone},\n", "utf-8")
        run = call("build-city", city="Lisbon", source="again.csv", dataset="again", config="config.yaml")
    assert served.ended(run) == ("FAILED", "1 video built, 0 up to date, 1 failed.")
    runs = served.task_runs(run, 2)
    assert runs.pop(gone) == ("FAILED", 1)
    assert served.stage_runs(run, gone, "download")["download"]["state_type"] == "FAILED"
    stages = served.stage_runs(run, *runs, "publish")
    assert [stages[name]["state_name"] for name in ("track", "odometry", "publish")] == [
        "Cached",
        "Cached",
        "Completed",
    ]


def test_late_in_a_large_run_only_failing_stages_get_task_runs_and_the_rest_are_logged(served, call):
    form = {"city": "Lisbon", "source": "inbox/Lisbon", "dataset": "large", "config": "config.yaml"}
    run = call("build-city", **form, max_stage_runs=0)
    assert served.ended(run) == ("FAILED", "1 video built, 0 up to date, 1 failed.")
    assert len(served.task_runs(run, 2)) == 2
    assert served.stage_runs(run, f"bad {ODD}.mp4", "probe")["probe"]["state_type"] == "FAILED"
    assert served.post("/task_runs/count", flow_runs={"id": {"any_": [run]}}) == 3
    until(lambda: any("track: 1 task (1 cached)" in line for line in served.logs(run)), 60)


def test_a_video_is_published_while_the_server_does_not_answer(served, call):
    (server,) = (one for one in psutil.Process(served.process.pid).children() if "tethered" in str(one.cmdline()))
    (served.root / "web").mkdir()
    shutil.copy(served.root / "inbox/Lisbon" / f"{ODD}.mp4", served.root / "web/a.mp4")
    with site.serving(served.root / "web", stalled=["a.mp4"]) as web, ThreadPoolExecutor(1) as pool:
        form = {"city": "Oslo", "source": f"{web.url}/a.mp4", "dataset": "meanwhile", "config": "config.yaml"}
        run = pool.submit(call, "build-city", **form)
        assert web.stalling.wait(500)
        server.suspend()
        try:
            web.released.set()
            until(lambda: any(served.root.glob("meanwhile/videos/*.parquet")), 200)
        finally:
            server.resume()
        assert served.ended(run.result())[0] == "COMPLETED"
    assert {"download", "probe"} < served.stage_runs(run.result(), form["source"], "publish").keys()


def test_the_scheduled_sweep_adds_a_city_and_leaves_the_first_alone(served):
    inbox = served.root / "inbox"
    (inbox / "Lisbon" / f"bad {ODD}.mp4").unlink()
    render(inbox / "Oslo" / "walk.mp4", seed=2)
    shutil.copy(inbox / "Lisbon" / f"{ODD}.mp4", inbox / "Oslo" / "misfiled.mp4")
    (inbox / "Rome").mkdir()
    lisbon = {path: time for path, time in snapshot(served.root / "data").items() if path.suffix == ".parquet"}

    run = served.bring_forward("sweep-inbox")

    assert served.ended(run) == ("COMPLETED", "1 video built, 1 up to date, 1 skipped.")
    assert served.task_runs(run, 1) == {"Oslo/walk.mp4": ("COMPLETED", 1)}
    assert videos(served).keys() == {"Lisbon", "Oslo"}
    assert lisbon and lisbon.items() < snapshot(served.root / "data").items()
    assert "Oslo/misfiled.mp4" in served.artifact(run)["data"]


def test_a_sweep_is_green_while_a_copy_may_go_on_and_red_once_it_has_stalled(served, call):
    (served.root / "stalled/Oslo").mkdir(parents=True)
    (served.root / "stalled/Oslo/arriving.mp4").write_bytes(b"the start" + bytes(100_000))
    for minutes, state, section in (600, "COMPLETED", "Left for the next sweep"), (0, "FAILED", "Failed"):
        run = call("sweep-inbox", inbox="stalled", dataset="data", settle_minutes=minutes)
        assert served.ended(run)[0] == state
        assert "Oslo/arriving.mp4" in served.artifact(run)["data"].partition(f"### {section}")[2]


@pytest.mark.parametrize("name", ["build-city", "sweep-inbox", "reprocess", "train", "longtail"])
def test_a_form_opens_with_the_dataset_and_describes_each_field_once(served, name):
    form = served.deployment(name)
    assert form["description"] and "Args:" not in form["description"]
    assert ["data"] in (form["parameters"].get("datasets"), [form["parameters"].get("dataset")])
    fields = form["parameter_openapi_schema"]["properties"].values()
    assert all("description" in field or "$ref" in str(field) for field in fields)


def test_the_train_form_offers_the_recipes(served):
    assert served.deployment("train")["parameter_openapi_schema"]["properties"]["recipe"].get("enum") == ["", *RECIPES]


WRONG_PATHS = {
    "build-city": ({"city": ODD, "source": "nowhere", "dataset": "data"}, ODD),
    "sweep-inbox": ({"inbox": "nowhere", "dataset": "data"}, "nowhere into data"),
    "reprocess": ({"dataset": "nowhere"}, "nowhere"),
    "train": ({"datasets": ["data"], "run": "s3://nowhere/run", "recipe": "blind"}, "s3://nowhere/run"),
    "longtail": ({"dataset": "data", "run": "nowhere"}, "nowhere"),
}


@pytest.fixture(scope="module")
def wrong_runs(call):
    return {name: call(name, **form) for name, (form, _) in WRONG_PATHS.items()}


@pytest.mark.parametrize("name", WRONG_PATHS)
def test_a_wrong_path_is_named_in_the_state_the_log_and_the_summary(served, wrong_runs, name):
    state, message = served.ended(wrong_runs[name])
    assert (state, "nowhere" in message) == ("FAILED", True)
    assert served.errors(wrong_runs[name]) == [f"Failed: {message}"]
    assert "nowhere" in served.artifact(wrong_runs[name])["data"]
    assert "--" not in message


def test_runs_are_named_after_what_they_work_on(served, wrong_runs):
    assert list(map(served.name, wrong_runs.values())) == [name for _, name in WRONG_PATHS.values()]


def test_values_that_prefect_refuses_leave_a_summary(served, call):
    run = call("build-city", city=" ", source="inbox", dataset="data")
    assert served.ended(run)[0] == "FAILED"
    assert "city" in served.artifact(run)["data"]


def test_a_form_changes_a_split_once_the_field_that_its_error_names_is_on(served, call):
    form = publish(served, "moved", "a.mp4") | {"city": "Oslo", "source": "moved/Oslo", "videos": {"split": "val"}}
    state, message = served.ended(call("build-city", **form))
    assert (state, message.endswith('Turn on "reprocess" to do so.')) == ("FAILED", True), message

    run = call("build-city", **form, reprocess=True)

    assert served.ended(run) == ("COMPLETED", "1 video built, 0 up to date.")
    assert {row["split"] for row in table(all_rows(served.root / "moved-data"), "episodes")} == {"val"}
    assert '"Split" from not given to val' in served.artifact(run)["data"]


def test_a_summary_sets_this_run_apart_with_old_and_new_values_and_reasons_in_words(served, call):
    form = publish(served, "renamed", "older.mp4", "changed.mp4")
    (served.root / "renamed/Oslo/manifest.csv").write_text("path,city\nchanged.mp4,Bergen\n")
    run = call("sweep-inbox", **form, inbox="renamed", settle_minutes=0)
    assert served.ended(run) == ("COMPLETED", "1 video built, 1 up to date.")
    own, _, earlier = served.artifact(run)["data"].partition("### Built earlier")
    assert ("older.mp4" in own, "older.mp4" in earlier, "changed.mp4" in earlier) == (False, True, False)
    assert 'changed.mp4: changed "city" from Oslo to Bergen' in own
    assert f"· {REASONS['cut'].meaning} |" in own


def test_reprocess_ignores_what_is_not_in_the_dataset(served, call):
    form = publish(served, "mixed", "a.mp4")
    (served.root / "mixed/Oslo/empty.mp4").touch()
    run = call("reprocess", **form, sources=["mixed"], settings={"goal": "paper"})
    assert served.ended(run) == ("COMPLETED", "1 video built, 0 up to date.")
    assert '"Goal" from far to paper' in served.artifact(run)["data"]


def test_reprocess_does_not_download_a_playlists_new_entries(served, call):
    form = publish(served, "listed", "a.mp4")
    with site.serving(served.root / "listed") as web:
        entry = f'<item><title>new</title><enclosure url="{web.url}/new.mp4"/></item>'
        (served.root / "listed/feed.xml").write_text(f'<?xml version="1.0"?><rss><channel>{entry}</channel></rss>')
        (served.root / "listed/new.mp4").write_text("not a video")
        run = call("reprocess", **form, sources=[f"{web.url}/feed.xml"])
    assert web.asked.count("new.mp4") <= 1  # to see whether it is another playlist
    assert served.ended(run)[0] == "COMPLETED"


def test_a_dry_run_foresees_the_videos_that_would_stay_on_old_settings(served, call):
    (served.root / "smaller.yaml").write_text("video: {jpeg_quality: 50}")
    run = call("reprocess", **publish(served, "dry", "a.mp4"), config="smaller.yaml", dry_run=True)
    assert served.ended(run)[0] == "FAILED"
    assert '"sources"' in served.artifact(run)["data"]


@pytest.fixture(scope="module")
def trained(served, call):
    dataset = publish(served, "growing", "a.mp4", given_split="train")["dataset"]
    form = {"datasets": [dataset], "run": "blind", "recipe": "blind", "training": {"steps": 20}}
    return form, call("train", **form)


def test_a_training_shows_its_loss(served, trained):
    assert served.ended(trained[1]) == ("COMPLETED", "blind is trained: 20 steps of blind.")
    losses = dict(re.findall(r"\| (\d+ to \d+) \| (\d+\.\d+) \|", served.artifact(trained[1])["data"]))
    assert list(losses) == [f"{step} to {step + 1}" for step in range(1, 20, 2)]


def test_a_finished_run_says_that_nothing_was_left_to_do(served, call, trained):
    state, message = served.ended(call("train", **trained[0]))
    assert (state, "already trained" in message) == ("COMPLETED", True), message


def test_a_finished_run_does_not_pass_for_trained_on_a_grown_dataset(served, call, trained):
    publish(served, "growing", "b.mp4", given_split="train")
    state, message = served.ended(call("train", **trained[0]))
    assert state == "FAILED", message
    assert 'Nothing was trained. Give a new "run", with "init" set to blind' in message


def test_training_logs_resumes_and_stops_when_cancelled(served):
    run = served.start("train", datasets=["data"], run="policy", recipe="blind")
    resumed = until(lambda: re.search(r"resumed at 100% by (\d+) (\d+)", "\n".join(served.logs(run))))
    processes = [psutil.Process(int(pid)) for pid in resumed.groups()]

    served.cancel(run)

    assert served.ended(run)[0] == "CANCELLED"
    until(lambda: not any(process.is_running() and process.status() != "zombie" for process in processes), 60)
    assert "the GPU fell off the bus" in served.logs(run)
    assert served.task_runs(run, 1) == {"train policy": ("CANCELLED", 2)}
    assert "| train policy | stopped |" in served.artifact(run)["data"]


def test_a_run_whose_process_is_killed_leaves_a_summary(served):
    run = served.start("train", run="policy", recipe="blind", datasets=["data"])
    resumed = until(lambda: re.search(r"resumed at 100% by (\d+) (\d+)", "\n".join(served.logs(run))))
    trainer, rank = (psutil.Process(int(pid)) for pid in resumed.groups())
    for process in trainer.parent(), trainer, rank:
        process.kill()
    assert served.ended(run)[0] == "CRASHED"
    until(lambda: served.post("/artifacts/filter", flow_runs={"id": {"any_": [run]}}), 60)
    assert re.match(r"\*\*Crashed.*SIGKILL", served.artifact(run)["data"])


@pytest.mark.parametrize("url", [f"s3://me:{KEY}@127.0.0.1/a", f"http://127.0.0.1/a.mp4?v=1&X-Amz-Signature={KEY}"])
def test_a_url_with_a_secret_is_refused_before_it_is_stored(served, url):
    with pytest.raises(httpx.HTTPStatusError, match="409"):
        served.start("build-city", city="Oslo", source=url)
    with pytest.raises(httpx.HTTPStatusError, match="409"):
        served.start("train", datasets=[url], run="policy")


def test_only_this_machine_and_its_own_pages_can_start_runs(served):
    family = [psutil.Process(served.process.pid), *psutil.Process(served.process.pid).children(recursive=True)]
    listening = [link.laddr.ip for one in family for link in one.net_connections() if link.status == "LISTEN"]
    assert set(listening) == {"127.0.0.1"}
    token = served.http.get("/csrf-token", params={"client": "x"}, headers={"Origin": "http://localhost:1"})
    assert "access-control-allow-origin" not in token.headers
    assert httpx.post(f"{served.origin}/api/flows/", json={"name": "x"}, trust_env=False).status_code == 403


def test_a_bad_city_fails_alone_and_a_tombstone_holds(served):
    inbox, lisbon = served.root / "inbox", videos(served)["Lisbon"]
    (inbox / "Rome" / "manifest.csv").write_text("path,platform\na.mp4,boat\n")
    (inbox / "Oslo" / "manifest.csv").write_text("path,split\nwalk.mp4,val\n")  # which needs reprocessing
    render(inbox / "Bern" / "walk.mp4", seed=3)
    wildnav("remove", served.root / "data", lisbon["video_id"])

    first = served.start("sweep-inbox")
    with served.paused(first):
        assert served.ended(served.start("sweep-inbox"))[0] == "CANCELLED"

    assert served.ended(first)[0] == "FAILED"
    assert served.task_runs(first, 3) == {
        "Bern/walk.mp4": ("COMPLETED", 1),
        "Oslo": ("FAILED", 1),
        "Rome": ("FAILED", 1),
    }
    assert videos(served).keys() == {"Bern", "Oslo"}
    (inbox / "Oslo" / "manifest.csv").unlink()


def test_reprocessing_changes_every_video_and_adds_none(served):
    render(served.root / "inbox" / "Graz" / "walk.mp4", seed=4)
    assert served.ended(served.start("reprocess", settings={"goal": "paper"}, sources=["inbox"]))[0] == "COMPLETED"
    assert videos(served).keys() == {"Bern", "Oslo"}
    assert {row["goal_horizon_s"] for row in table(all_rows(served.root / "data"), "episodes")} == {5}

    (served.root / "smaller.yaml").write_text("video: {jpeg_quality: 50}")
    state, message = served.ended(served.start("reprocess", config="smaller.yaml"))
    assert state == "FAILED", message


def test_an_empty_inbox_is_no_failure_but_a_missing_one_is(served):
    (served.root / "empty").mkdir()
    assert served.ended(served.start("sweep-inbox", inbox="empty")) == ("COMPLETED", "Nothing in the inbox is ready.")
    state, message = served.ended(served.start("sweep-inbox", inbox="unmounted"))
    assert (state, "does not exist" in message) == ("FAILED", True)


def test_a_second_serve_is_refused(served):
    assert "Another" in wildnav_flows(served.root, "serve", "--home=home", status=2)
    port = served.origin.rpartition(":")[2]
    assert "--port" in wildnav_flows(served.root, "serve", "--home=other", "--port", port, status=2)


def test_it_stops_cleanly_and_has_stored_no_secret(served):
    children = psutil.Process(served.process.pid).children(recursive=True)
    served.process.send_signal(signal.SIGINT)
    assert served.process.wait(300) == 0
    assert not psutil.wait_procs(children, 30)[1]
    stored = b"".join(path.read_bytes() for path in (served.root / "home").glob("prefect.db*"))
    assert b"the GPU fell off the bus" in stored
    assert KEY.encode() not in stored


def test_a_restart_keeps_the_history_and_the_clock_starts_a_sweep(served):
    with serving(served.root, "--inbox=empty", "--dataset=data", "--cron=* * * * *") as again:
        (build,) = again.runs("build-city")
        assert "1 video built" in again.artifact(build["id"])["data"]
        swept = until(lambda: [run for run in again.runs("sweep-inbox") if run["state_type"] == "SCHEDULED"])[0]
        assert again.ended(swept["id"]) == ("COMPLETED", "Nothing in the inbox is ready.")
        (server,) = (one for one in psutil.Process(again.process.pid).children() if "tethered" in str(one.cmdline()))
        again.process.kill()
        until(lambda: not server.is_running() or server.status() == "zombie")
