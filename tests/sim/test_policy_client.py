import socket

import numpy as np
import pytest

from tests.policy_server import DROP, HANG, PolicyServer
from wildnav_format.errors import UsageError
from wildnav_sim.policy_client import PolicyClient, PolicyError, PolicyInfo

JPEGS = [np.random.default_rng(seed).bytes(3000) + b"\r\n" for seed in range(5)]
HISTORY = np.array([[-4, 0.5], [-3, 0.25], [-2, 0], [-1, 0], [0, 0]], np.float32)
GOAL = (6, 8)
WAYPOINTS = [[second, -0.5] for second in range(1, 6)]


def plan_of(reply, **options):
    with PolicyServer(lambda _: reply) as server, PolicyClient(server.url, **options) as client:
        return client.plan(JPEGS, HISTORY, GOAL)


@pytest.fixture
def unused_url():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{ours.getsockname()[1]}"


@pytest.mark.parametrize("ending", ["", "/", "/plan", "/plan/"])
def test_requests_arrive_whole_over_one_connection(ending):
    with PolicyServer() as server, PolicyClient(server.url + ending) as client:
        plans = [client.plan(JPEGS, HISTORY, GOAL, platform) for platform in ("robot", None)]
    assert server.connections == 1
    assert [request.platform for request in server.requests] == ["robot", None]
    assert server.requests[0].frames == JPEGS
    assert server.requests[0].history.tolist() == HISTORY.tolist()
    assert plans[0].waypoints == pytest.approx(np.outer(1.3 * np.arange(1, 6), [0.6, 0.8]))


def test_optional_fields_are_kept_only_where_they_mean_what_ours_do():
    ours = plan_of({"waypoints": WAYPOINTS, "meta_action": "stop", "arrived": False, "rationale": "Красный свет."})
    assert (ours.meta_action, ours.arrived, ours.rationale) == ("stop", False, "Красный свет.")
    theirs = plan_of({"waypoints": WAYPOINTS, "meta_action": 3, "arrived": 0.2, "rationale": {}, "latency": 1})
    assert (theirs.meta_action, theirs.arrived, theirs.rationale) == (None, None, None)
    assert theirs.waypoints.tolist() == WAYPOINTS and theirs.waypoints.dtype == float


@pytest.mark.parametrize(
    ("description", "served"),
    [
        ({"policy": "a", "goal": "paper", "platforms": ["robot"]}, PolicyInfo("paper", ("robot",))),
        ({"goal": [1]}, PolicyInfo()),
        ([1], PolicyInfo()),
        (None, PolicyInfo()),
    ],
)
def test_a_server_may_say_what_it_learnt(description, served):
    with PolicyServer() as server, PolicyClient(server.url + "/plan") as client:
        server.description = description
        assert client.check_listening() == served


def test_loopback_goes_past_the_proxy(monkeypatch, unused_url):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, unused_url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert plan_of(WAYPOINTS).waypoints.tolist() == WAYPOINTS


def test_a_connection_that_the_server_closed_is_opened_again():
    replies = iter([WAYPOINTS, DROP, WAYPOINTS])
    with PolicyServer(lambda _: next(replies)) as server, PolicyClient(server.url) as client:
        assert [client.plan(JPEGS, HISTORY, GOAL).waypoints.tolist() for _ in range(2)] == [WAYPOINTS] * 2


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((422, {"error": "goal must be\n\x1b2 numbers"}), "answered 422: goal must be  2 numbers"),
        ((502, b"<b>Bad gateway</b>"), "answered 502: <b>Bad gateway</b>"),
        ((500, b""), "answered 500: Internal Server Error"),
        (DROP, "broke off"),
        (WAYPOINTS[:4], "5x2 finite numbers"),
        ([[1, 2, 3]] * 5, "5x2 finite numbers"),
        ([[1, None]] * 5, "5x2 finite numbers"),
        ([[1, float("nan")]] * 5, "5x2 finite numbers"),
        ((200, b'{"waypoints": [[1, 1e999], [1, 1], [1, 1], [1, 1], [1, 1]]}'), "5x2 finite numbers"),
        ({"path": WAYPOINTS}, "5x2 finite numbers"),
        ((200, b"<html>Sign in</html>"), "It was: <html>Sign in"),
    ],
)
def test_a_reply_that_is_no_plan_is_an_error(reply, message):
    with pytest.raises(PolicyError, match=message):
        plan_of(reply)


def test_a_silent_server_times_out():
    with pytest.raises(PolicyError, match=r"no plan in 0\.5 s"):
        plan_of(HANG, timeout_s=0.5)


def test_nothing_listening_says_how_to_serve_and_shows_no_password(unused_url):
    with PolicyClient(unused_url.replace("//", "//me:hunter2@")) as client, pytest.raises(PolicyError) as caught:
        client.plan(JPEGS, HISTORY, GOAL)
    assert f"Nothing answers at {unused_url}/plan" in str(caught.value)
    assert "wildnav-model serve" in str(caught.value) and "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["runs/small", "localhost:8000", "http://", "http://a:b", "http://127.0.0.1:99999", ""])
def test_what_is_no_url_is_a_wrong_call(url):
    with pytest.raises(UsageError, match="not a policy's URL"):
        PolicyClient(url)
