import contextlib
import http.client
import json
import queue
import select
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx2
import psutil
import pytest
import uvicorn

from benchmarks.harness.deployed import by_server, served
from tests.model.serving.runs import GOAL, HISTORY, assert_as_evaluated, random_image, saved
from tests.model.support import model
from wildnav_model.serving import server, uploads
from wildnav_model.serving.uploads import MAX_BYTES
from wildnav_sim import policy_client

JPEGS = [saved(random_image(seed)) for seed in range(5)]
PATIENCE_S = 40
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}
OPENING = b'--b\r\nContent-Disposition: form-data; name="frames"; filename="a.jpg"\r\n\r\n'


@contextlib.contextmanager
def serving(policy):
    """In this process, which saves importing transformers again."""
    running = uvicorn.Server(uvicorn.Config(server.Service(policy).app(), lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            running.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def url(policy):
    with serving(policy) as url:
        yield url


@pytest.fixture
def held(policy):
    """A server whose plans wait for `release`. Each notes its goal's x first."""
    held = SimpleNamespace(goals=queue.SimpleQueue(), release=threading.Event())

    def plan(seen):
        held.goals.put(float(seen.goal[0, 0]))
        held.release.wait(PATIENCE_S)
        return policy._network(seen)

    with serving(replace(policy, _network=plan)) as held.url:
        yield held
        held.release.set()


@pytest.fixture(scope="module")
def client():
    with httpx2.Client(trust_env=False, timeout=120) as client:
        yield client


def post(client, url, frames=JPEGS, **changes):
    fields = {"history": json.dumps(HISTORY), "goal": json.dumps(GOAL)} | changes
    files = [("frames", frame if isinstance(frame, tuple) else ("a.jpg", frame)) for frame in frames]
    return client.post(f"{url}/plan", data={k: v for k, v in fields.items() if v is not None}, files=files)


def whole_request(goal=GOAL, frames=JPEGS):
    fields = {"history": json.dumps(HISTORY), "goal": json.dumps(goal)}
    request = httpx2.Request("POST", "http://127.0.0.1", data=fields, files=[("frames", ("a.jpg", f)) for f in frames])
    return head(len(body := request.read()), request.headers["Content-Type"]) + body


def head(size_bytes, kind=MULTIPART["Content-Type"]):
    return f"POST /plan HTTP/1.1\r\nHost: a\r\nContent-Type: {kind}\r\nContent-Length: {size_bytes}\r\n\r\n".encode()


def sent(url, data):
    connection = socket.create_connection((urlsplit(url).hostname, urlsplit(url).port), PATIENCE_S)
    connection.sendall(data)
    return connection


def status_of(connection):
    """None if it was closed without a reply."""
    with connection, connection.makefile("rb") as reply:
        line = reply.readline()
    return int(line.split()[1]) if line else None


def claiming(width, height):
    at = JPEGS[0].index(b"\xff\xc0") + 5
    return JPEGS[0][:at] + struct.pack(">HH", height, width) + JPEGS[0][at + 4 :]


def test_clients_at_once_each_get_what_eval_gives(url, episodes):
    orders = [episodes, episodes[::-1], episodes[::2]]
    with ThreadPoolExecutor() as threads:
        for order, plans in zip(orders, threads.map(lambda order: list(by_server(url, order)), orders), strict=True):
            assert_as_evaluated(plans, order)


def test_a_sliding_window_pays_for_one_frame_and_old_frames_are_forgotten(client, url, encodings):
    frames = [saved(random_image(1000 + seed)) for seed in range(server.MAX_CACHED_FRAMES + 9)]
    first = post(client, url, frames[:5]).json()
    post(client, url, frames[1:6])
    assert len(encodings) == 6
    for start in range(5, len(frames), 5):
        post(client, url, frames[start : start + 5])
    encodings.clear()
    assert post(client, url, frames[:5]).json() == first
    assert len(encodings) == 5


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"frames": JPEGS[:4]}, "not 4"),
        ({"frames": [*JPEGS[:4], b"text"]}, "Frame 5 of 5: It is not a JPEG"),
        ({"frames": [claiming(8000, 8000)] * 5}, "40,000,000 pixels"),
        ({"frames": [claiming(60_000, 60_000)] * 5}, "40,000,000 pixels"),
        ({"frames": [(None, jpeg) for jpeg in JPEGS]}, "with a filename"),
        ({"history": None}, "no parts named history"),
        ({"history": "[" * 4000}, "history is not JSON"),
        ({"goal": ["[1, 0]", "[2, 0]"]}, "2 parts named goal"),
        ({"history": "[[-14,0],[-13,0],[-12,0],[-11,0],[0,0]]", "platform": "walk"}, "odometry did not jump"),
        ({"goal": "[NaN, 0]"}, "NaN"),
        ({"goal": '{"x": 1}'}, "not a number"),
        ({"platform": "boat"}, "walk, robot, drive"),
        ({"platfrom": "robot"}, "no part named 'platfrom'"),
    ],
)
def test_a_wrong_request_is_told_why(client, url, changes, complaint):
    reply = post(client, url, **changes)
    assert reply.status_code == 400
    assert complaint in reply.json()["error"]


def test_every_refusal_is_json(client, url):
    replies = {
        404: client.get(f"{url}/docs"),
        405: client.get(f"{url}/plan"),
        415: client.post(f"{url}/plan", json={}),
        400: client.post(f"{url}/plan", content=b"no parts", headers=MULTIPART),
    }
    assert {status: (reply.status_code, *reply.json()) for status, reply in replies.items()} == {
        status: (status, "error") for status in replies
    }


@pytest.mark.parametrize("how", ["nothing yet", "whole", "in chunks"])
def test_a_request_that_is_too_large_is_refused(client, url, how):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
    chunks = [OPENING, *[bytes(10**6)] * (MAX_BYTES // 10**6 + 8)]
    length = {} if how == "in chunks" else {"Content-Length": str(sum(map(len, chunks)))}
    body = None if how == "nothing yet" else iter(chunks)
    connection.request("POST", "/plan", body, MULTIPART | length | {"Connection": "close"})
    with connection.getresponse() as reply:
        assert (reply.status, "32 MB" in json.load(reply)["error"]) == (413, True)
    assert post(client, url).status_code == 200


def test_a_client_can_tell_a_jump_from_its_other_mistakes(url):
    with policy_client.PolicyClient(url) as client:
        for history, platform, is_jump in ([[-50, 0], *HISTORY[1:]], None, True), (HISTORY, "boat", False):
            with pytest.raises(policy_client.PolicyError) as refusal:
                client.plan(JPEGS, history, GOAL, platform)
            assert isinstance(refusal.value, policy_client.OdometryRefusedError) == is_jump


def test_requests_whose_clients_have_hung_up_are_not_planned(client, held):
    first = sent(held.url, whole_request([1, 0]))
    assert held.goals.get(timeout=PATIENCE_S) == 1
    for connection in [first, *(sent(held.url, whole_request([2, 0])) for _ in range(20))]:
        assert client.get(held.url).status_code == 200  # so it has read what was sent before
        connection.shutdown(socket.SHUT_WR)
        assert status_of(connection) is None
    last = sent(held.url, whole_request([3, 0]))
    held.release.set()
    assert status_of(last) == 200
    assert [held.goals.get() for _ in range(held.goals.qsize())] == [3]


def test_a_full_queue_refuses_the_newcomer_and_plans_those_that_it_holds(held, monkeypatch):
    request = whole_request(frames=[jpeg + bytes(200_000) for jpeg in JPEGS])
    monkeypatch.setattr(uploads, "MAX_HELD_BYTES", 1.5 * len(request), raising=False)
    first = sent(held.url, request)
    held.goals.get(timeout=PATIENCE_S)
    assert status_of(sent(held.url, request)) == 503
    held.release.set()
    assert status_of(first) == status_of(sent(held.url, request)) == 200


def test_an_upload_that_trickles_is_dropped(url, monkeypatch):
    monkeypatch.setattr(uploads, "UPLOAD_S", 0.3, raising=False)
    with sent(url, head(10**6) + OPENING) as connection:
        for _ in range(10 * PATIENCE_S):
            if select.select([connection], [], [], 0.1)[0]:
                break
            connection.sendall(b"a")
        assert status_of(connection) == 408


@pytest.mark.slow
def test_stalled_uploads_are_dropped_and_neither_fill_memory_nor_keep_others_out(client):
    part = OPENING + bytes(900_000) + b"\r\n"
    with served("constant-velocity") as (url, process), contextlib.ExitStack() as stack:
        memory = psutil.Process(process.pid).memory_info
        before = memory().rss
        silent = [stack.enter_context(sent(url, data)) for data in (b"", head(1)[:30])]
        stalled = [stack.enter_context(sent(url, head(10**7) + 5 * part)) for _ in range(150)]
        assert post(client, url).status_code == 200
        assert memory().rss - before < 400e6  # 675 MB were sent
        assert set(map(status_of, stalled)) == {408, 503}
        assert set(map(status_of, silent)) == {None}
        assert post(client, url).status_code == 200


def test_the_command_serves_a_baseline_on_loopback_until_ctrl_c(client):
    with served("constant-velocity", "--platform", "robot") as (url, process):
        assert urlsplit(url).hostname == "127.0.0.1"
        assert client.get(url).json() == {"policy": "constant-velocity", "platforms": ["robot"], "goal": "far"}
        unsaid = dict.fromkeys(["meta_action", "arrived", "rationale"])
        assert post(client, url).json() == {"waypoints": [[second, 0] for second in range(1, 6)]} | unsaid
        assert "is in use" in model("serve", "arc-to-goal", "--port", urlsplit(url).port, status=2)
    assert process.returncode == 0
    assert "is not a run's folder" in model("serve", "nope", "--port", 0, status=2)
