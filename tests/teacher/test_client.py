import base64
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.dataset.made import jpeg
from tests.episodes.walks import cut, path, posed_frames, seen
from tests.teacher.server import DROP, HANG, MODEL, Teacher, completion, error, rationale, sensible
from wildnav_data.pipeline.cache import Cache
from wildnav_data.stages.explain import CachedReplies
from wildnav_data.teacher.client import Client
from wildnav_data.teacher.conversation import JpegImage
from wildnav_data.teacher.explanation import RationaleRequest
from wildnav_data.teacher.server import KEY_VARIABLE, Server
from wildnav_data.teacher.settings import TeacherSettings
from wildnav_format.errors import SourceError, UsageError

KEY = "sk-0123456789secret"
EPISODE = cut(posed_frames(path([1.3] * 9), objects=lambda _: [seen("bench", 6, 2)]))[0]


@pytest.fixture
def talks(tmp_path):
    """Conversations about windows that slide along one video, in which a dog appears later."""

    def make(count=1, **settings):
        images = [JpegImage(jpeg(3 * t)) for t in range(count + 9)]
        requests = [RationaleRequest(EPISODE, images[t : t + 10], [[seen("dog", 4)]] * 5) for t in range(count)]
        replies = CachedReplies(Cache.at(str(tmp_path)), "video")
        return [request.conversation(TeacherSettings(**settings), replies) for request in requests]

    return make


def client(url, requests=4, timeout_s=60, retries=2):
    return Client(Server.at(url, requests, timeout_s, retries), MODEL)


def complete(teacher, conversations, **how):
    with client(teacher.url, **how) as asking:
        asking.complete(conversations)
    return [conversation.conclusion() for conversation in conversations]


def test_the_future_and_the_label_come_only_after_the_mark(teacher, talks):
    (end,) = complete(teacher, talks())
    (request,) = teacher.requests
    assert (end.answer, end.attempts) == (rationale(request), 1)
    assert request.images == [jpeg(3 * t) for t in range(10)]
    observed, evidence = request.text.split("EVIDENCE FOR VERIFICATION ONLY")
    assert observed.count("<image>") == evidence.count("<image>") == 5
    assert "(-5.2, 0.0)" in observed and "goal: (6.5, 0.0)" in observed and "bench (left, mid)" in observed
    assert "straight_keep" in evidence and "straight_keep" not in observed
    schema = request.body["response_format"]["json_schema"]["schema"]
    assert len(schema["$defs"]["Planning"]["properties"]["meta_action"]["enum"]) == 20


@pytest.mark.parametrize(
    "fault", [error(429), error(500), error(503), DROP, completion("{", "abort"), (200, b"<html>"), (200, {})]
)
def test_a_transient_failure_is_retried_and_costs_no_attempt(teacher, talks, fault):
    teacher.script = [fault]
    (end,) = complete(teacher, talks())
    assert (end.failures, end.attempts) == ([], 1)
    assert teacher.requests[0].body == teacher.requests[1].body


def test_a_time_out_is_retried(teacher, talks):
    teacher.script = [HANG]
    assert complete(teacher, talks(), timeout_s=1.5)[0].answer


@pytest.mark.parametrize(
    ("fault", "requests", "words"),
    [
        (error(400, "At most 4 image(s) may be provided in one prompt.", "image"), 1, "400 .At most 4 image.*10 im"),
        (error(404, "The model `x` does not exist."), 1, "404 .The model"),
        ((401, {"error": "Unauthorized"}), 1, KEY_VARIABLE),
        (error(429), 3, "Lower --teacher-requests"),
        (error(500), 3, "500"),
        (completion("{", "abort"), 3, "aborting"),
        ((200, b"<html>"), 3, "OpenAI-compatible"),
    ],
)
def test_a_permanent_failure_is_an_error_and_never_an_answer(teacher, talks, fault, requests, words):
    teacher.answer = lambda _: fault
    with client(teacher.url) as asking:
        with pytest.raises(SourceError, match=words):
            asking.complete(talks())
        assert len(teacher.requests) == requests
        teacher.answer = sensible
        asking.complete(talks())  # as another video would
    assert talks()[0].conclusion().attempts == 1


def test_a_server_that_hangs_is_named_as_slow(teacher, talks):
    teacher.script = [HANG]
    with pytest.raises(SourceError, match="--teacher-timeout"):
        complete(teacher, talks(), timeout_s=0.3, retries=0)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (lambda request: completion('{"analysis": {"scene', "length"), "truncated"),
        (lambda request: completion(rationale(request), "length"), "truncated"),
        (lambda request: completion('{"a": "a a a', "repetition"), "truncated"),
        (lambda request: completion("Sure! Here it is."), "schema"),
        (lambda request: completion("[1]"), "schema"),
        (lambda request: completion(None), "schema"),
        (lambda request: completion({}), "schema"),
        (lambda request: completion(rationale(request, risk=" ")), "schema"),
        (lambda request: completion(rationale(request, text="100.24")), "schema"),
        (lambda request: completion(rationale(request, meta_action="stop")), "meta-action"),
        (lambda request: completion(rationale(request, end_side="left")), "trajectory"),
        (lambda request: completion(rationale(request, risk="A dog may run out.")), "hindsight"),
    ],
)
def test_a_bad_answer_is_retried_with_its_reason_and_then_given_up(teacher, talks, bad, cause):
    teacher.answer = bad
    (end,) = complete(teacher, talks(attempts=2))
    assert (end.answer, end.attempts, len(teacher.requests)) == (None, 2, 2)
    assert end.failures[0].startswith(f"{cause}: ")
    assert end.failures[0] in teacher.requests[1].parts[-1]["text"]
    teacher.answer = sensible
    (end,) = complete(teacher, talks(attempts=3))
    assert (end.failures, end.attempts, len(teacher.requests)) == ([], 3, 3)


def test_more_room_asks_again_only_what_was_cut(teacher, talks):
    teacher.script = [completion("{", "length")]
    assert sum(bool(end.answer) for end in complete(teacher, talks(3, attempts=1, max_tokens=50))) == 2
    assert all(end.answer for end in complete(teacher, talks(3, attempts=1, max_tokens=500)))
    assert [request.body["max_tokens"] for request in teacher.requests] == [50, 50, 50, 500]


def test_nothing_is_paid_for_twice_and_each_image_is_encoded_once(teacher, talks, monkeypatch):
    encoded, encode = [], base64.b64encode
    monkeypatch.setattr(base64, "b64encode", lambda data: encoded.append(data) or encode(data))
    assert complete(teacher, talks(6)) == complete(teacher, talks(6))
    assert (len(teacher.requests), len(encoded)) == (6, 15)
    other_model = [replace(talk, question=replace(talk.question, model="other")) for talk in talks()]
    assert other_model[0].conclusion() is None


def test_videos_share_the_limit_and_fill_it(teacher, talks):
    together = threading.Barrier(4, timeout=60)
    teacher.answer = lambda request: (together.wait(), sensible(request))[1]
    conversations = talks(12)
    with client(teacher.url, requests=4) as asking, ThreadPoolExecutor(6) as videos:
        list(videos.map(asking.complete, [conversations[first::6] for first in range(6)]))
    assert (teacher.most_in_flight, asking.usage.replies, asking.usage.output_tokens) == (4, 12, 360)


def test_a_dead_server_is_waited_for_once_and_loses_nothing(teacher, talks):
    teacher.die_after(5)
    with client(teacher.url, requests=2, retries=0) as asking:
        with pytest.raises(SourceError, match="cannot be reached"):
            asking.complete(talks(30))
        sent = len(teacher.requests)
        with pytest.raises(SourceError, match="cannot be reached"):
            asking.complete(talks(30))
    assert len(teacher.requests) == sent < 12
    teacher.revive()
    assert all(end.answer for end in complete(teacher, talks(30)))
    assert len(teacher.requests) - sent == 25


def test_cancelling_does_not_wait_for_the_server(teacher, talks):
    teacher.answer = lambda _: HANG
    with client(teacher.url, requests=2, timeout_s=3600) as asking, ThreadPoolExecutor() as videos:
        video = videos.submit(asking.complete, talks(20))
        teacher.wait_for(lambda: len(teacher.requests) == 2)
        asking.cancel()
        with pytest.raises(CancelledError):
            video.result(60)
    assert len(teacher.requests) == 2


def test_the_server_is_checked(teacher):
    for url in teacher.url, f"{teacher.url}/", teacher.url.removesuffix("/v1"), f"{teacher.url}/chat/completions":
        with client(url) as asking:
            asking.check_server()
    teacher.models = 200, {"data": [{"id": "small"}]}
    with client(teacher.url) as asking, pytest.raises(UsageError, match=f"not serve {MODEL}, but small"):
        asking.check_server()
    with Teacher() as stopped:
        pass
    with client(stopped.url, retries=0) as asking, pytest.raises(UsageError, match="cannot be reached"):
        asking.check_server()


def test_only_our_own_key_is_sent(teacher, talks, monkeypatch):
    for name in "OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID":
        monkeypatch.setenv(name, "for-another-server")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: for-another-server\nX-Gateway-Key: for-another-server")
    complete(teacher, talks(1))
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\n")
    complete(teacher, talks(2))
    assert "for-another-server" not in repr([request.headers for request in teacher.requests])
    assert teacher.requests[1].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    "form", ["http://me:{key}@{host}/v1", "{url}?key={key}", "{key}", "http://{host}/{key}/v1", "http://{host}{key}"]
)
def test_a_key_in_the_url_is_not_repeated(teacher, form):
    url = form.format(key=KEY, url=teacher.url, host=f"127.0.0.1:{teacher.server_port}")
    with pytest.raises(UsageError) as raised, client(url) as asking:
        asking.check_server()
    assert KEY not in str(raised.value)


def test_a_key_that_cannot_be_sent_is_not_repeated(teacher, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\nmore")
    with pytest.raises(UsageError, match=KEY_VARIABLE) as raised:
        client(teacher.url)
    assert KEY not in str(raised.value)
