"""One server, used as a data engineer would use it. The tests follow on from each other."""

import re
import shlex
import shutil
import signal
import sys
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psutil
import pytest

from tests.browser import browser, watched_page  # noqa: F401
from tests.cli.command import snapshot, table, wildnav
from tests.dataset.made import all_rows
from tests.flows.serving import QUICK_CONFIG, render, serving, until, wildnav_flows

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


def videos(served):
    return {row["city"]: row for row in table(all_rows(served.root / "data"), "videos")}


def test_a_city_is_built_from_the_form_and_a_bad_video_shows(served, browser):  # noqa: F811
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

        page.goto(f"{served.origin}/artifacts/artifact/{served.artifact(run)['id']}")
        artifact = page.get_by_test_id("markdown-display")
        artifact.locator("td").first.wait_for()
        page.screenshot(path=served.root / "artifact.png")
        assert artifact.locator("td:first-child").all_inner_texts()[:2] == [f"bad {ODD}.mp4", f"{ODD}.mp4"]
        assert artifact.locator("a, b, em, code").count() == 0
    assert seen.outside == []
    assert served.task_runs(run, 2) == {f"{ODD}.mp4": ("COMPLETED", 1), f"bad {ODD}.mp4": ("FAILED", 1)}
    assert videos(served)["Lisbon"]["given_camera_height_m"] == 1.5
    assert not any("Traceback" in line for line in served.logs(run))


def test_the_scheduled_sweep_adds_a_city_and_leaves_the_first_alone(served):
    inbox = served.root / "inbox"
    (inbox / "Lisbon" / f"bad {ODD}.mp4").unlink()
    render(inbox / "Oslo" / "walk.mp4", seed=2)
    shutil.copy(inbox / "Lisbon" / f"{ODD}.mp4", inbox / "Oslo" / "misfiled.mp4")
    (inbox / "Oslo" / "arriving.mp4").write_bytes(b"the start" + bytes(100_000))
    (inbox / "Rome").mkdir()
    lisbon = {path: time for path, time in snapshot(served.root / "data").items() if path.suffix == ".parquet"}

    run = served.bring_forward("sweep-inbox")

    assert served.ended(run) == ("COMPLETED", "1 video built, 1 up to date, 1 skipped, 1 left for the next sweep.")
    assert served.task_runs(run, 1) == {"Oslo/walk.mp4": ("COMPLETED", 1)}
    assert videos(served).keys() == {"Lisbon", "Oslo"}
    assert lisbon and lisbon.items() < snapshot(served.root / "data").items()
    assert "Oslo/arriving.mp4" in served.artifact(run)["data"]


def test_training_logs_resumes_and_stops_when_cancelled(served):
    run = served.start("train", datasets=["data"], run="policy", recipe="blind")
    resumed = until(lambda: re.search(r"resumed at 100% by (\d+) (\d+)", "\n".join(served.logs(run))))
    processes = [psutil.Process(int(pid)) for pid in resumed.groups()]

    served.cancel(run)

    assert served.ended(run)[0] == "CANCELLED"
    until(lambda: not any(process.is_running() and process.status() != "zombie" for process in processes), 60)
    assert "the GPU fell off the bus" in served.logs(run)
    assert served.task_runs(run, 1) == {"train policy": ("CANCELLED", 2)}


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


@pytest.mark.slow
def test_a_bad_city_fails_alone_and_a_tombstone_holds(served):
    inbox, lisbon = served.root / "inbox", videos(served)["Lisbon"]
    (inbox / "Rome" / "manifest.csv").write_text("path,platform\na.mp4,boat\n")
    (inbox / "Oslo" / "manifest.csv").write_text("path,split\nwalk.mp4,val\n")  # which needs reprocessing
    render(inbox / "Bern" / "walk.mp4", seed=3)
    wildnav("remove", served.root / "data", lisbon["video_id"])

    first = served.start("sweep-inbox")
    until(lambda: served.state(first)["type"] != "SCHEDULED")
    second = served.start("sweep-inbox")

    assert served.ended(second)[0] == "CANCELLED"
    assert served.ended(first)[0] == "FAILED"
    assert served.task_runs(first, 3) == {
        "Bern/walk.mp4": ("COMPLETED", 1),
        "Oslo": ("FAILED", 1),
        "Rome": ("FAILED", 1),
    }
    assert videos(served).keys() == {"Bern", "Oslo"}
    (inbox / "Oslo" / "manifest.csv").unlink()


@pytest.mark.slow
def test_reprocessing_changes_every_video_and_adds_none(served):
    render(served.root / "inbox" / "Graz" / "walk.mp4", seed=4)
    assert served.ended(served.start("reprocess", settings={"goal": "paper"}, sources=["inbox"]))[0] == "COMPLETED"
    assert videos(served).keys() == {"Bern", "Oslo"}
    assert {row["goal_horizon_s"] for row in table(all_rows(served.root / "data"), "episodes")} == {5}

    (served.root / "smaller.yaml").write_text("video: {jpeg_quality: 50}")
    state, message = served.ended(served.start("reprocess", config="smaller.yaml"))
    assert state == "FAILED", message


@pytest.mark.slow
def test_an_empty_inbox_is_no_failure_but_a_missing_one_is(served):
    (served.root / "empty").mkdir()
    assert served.ended(served.start("sweep-inbox", inbox="empty")) == ("COMPLETED", "Nothing in the inbox is ready.")
    state, message = served.ended(served.start("sweep-inbox", inbox="unmounted"))
    assert (state, "does not exist" in message) == ("FAILED", True)


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_restart_keeps_the_history_and_the_clock_starts_a_sweep(served):
    with serving(served.root, "--inbox=empty", "--dataset=data", "--cron=* * * * *") as again:
        (build,) = again.runs("build-city")
        assert "1 video built" in again.artifact(build["id"])["data"]
        swept = until(lambda: [run for run in again.runs("sweep-inbox") if run["state_type"] == "SCHEDULED"])[0]
        assert again.ended(swept["id"]) == ("COMPLETED", "Nothing in the inbox is ready.")
        (server,) = (one for one in psutil.Process(again.process.pid).children() if "tethered" in str(one.cmdline()))
        again.process.kill()
        until(lambda: not server.is_running() or server.status() == "zombie")
