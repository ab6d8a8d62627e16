import http.client
import json
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2
import pytest
import uvicorn

from benchmarks.harness.deployed import by_server, served
from tests.model.datasets import model
from tests.model.serving.runs import GOAL, HISTORY, assert_as_evaluated, picture, saved
from wildnav_model.serving import server
from wildnav_model.serving.bodies import MOST_BYTES

JPEGS = [saved(picture(seed)) for seed in range(5)]
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}
OPENING = b'--b\r\nContent-Disposition: form-data; name="frames"; filename="a.jpg"\r\n\r\n'


@pytest.fixture(scope="module")
def url(policy):
    """In this process, which saves importing transformers again."""
    running = uvicorn.Server(uvicorn.Config(server.Service(policy).app(), lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        running.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def client():
    with httpx2.Client(trust_env=False, timeout=120) as client:
        yield client


def post(client, url, frames=JPEGS, **changes):
    fields = {"history": json.dumps(HISTORY), "goal": json.dumps(GOAL)} | changes
    files = [("frames", frame if isinstance(frame, tuple) else ("a.jpg", frame)) for frame in frames]
    return client.post(f"{url}/plan", data={k: v for k, v in fields.items() if v is not None}, files=files)


def claiming(width, height):
    at = JPEGS[0].index(b"\xff\xc0") + 5
    return JPEGS[0][:at] + struct.pack(">HH", height, width) + JPEGS[0][at + 4 :]


def test_clients_at_once_each_get_what_eval_gives(url, episodes):
    orders = [episodes, episodes[::-1], episodes[::2]]
    with ThreadPoolExecutor() as threads:
        for order, plans in zip(orders, threads.map(lambda order: list(by_server(url, order)), orders), strict=True):
            assert_as_evaluated(plans, order)


def test_a_sliding_window_pays_for_one_frame_and_old_frames_are_forgotten(client, url, encodings):
    frames = [saved(picture(1000 + seed)) for seed in range(server.REMEMBERED_FRAMES + 9)]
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


@pytest.mark.parametrize("sent", ["nothing yet", "whole", "in chunks"])
def test_a_request_that_is_too_large_is_refused(client, url, sent):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
    chunks = [OPENING, *[bytes(10**6)] * (MOST_BYTES // 10**6 + 8)]
    length = {} if sent == "in chunks" else {"Content-Length": str(sum(map(len, chunks)))}
    body = None if sent == "nothing yet" else iter(chunks)
    connection.request("POST", "/plan", body, MULTIPART | length | {"Connection": "close"})
    with connection.getresponse() as reply:
        assert (reply.status, "32 MB" in json.load(reply)["error"]) == (413, True)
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
