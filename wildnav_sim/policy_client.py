"""The HTTP client of a served policy. It needs only POST /plan and `waypoints`, so anyone's server will do."""

import ipaddress
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import httpx2
import msgspec
import numpy as np
from numpy.typing import ArrayLike

from wildnav_format.errors import SourceError, UsageError
from wildnav_format.urls import scrubbed, without_secrets
from wildnav_format.vocabulary import FUTURE_STEPS, Platform

PLAN_PATH = "/plan"
TIMEOUT_S = 120
"""For one plan. A language model that reasons first, on a CPU, takes tens of seconds."""
CONNECT_TIMEOUT_S = 10
MAX_QUOTE_CHARS = 400
_CONNECTION_DROPPED = httpx2.RemoteProtocolError, httpx2.ReadError


class PolicyError(SourceError):
    """The server gave no usable plan."""


class OdometryRefusedError(PolicyError):
    """The server took the history for a jump in odometry. It may accept the next."""


@dataclass(frozen=True, slots=True)
class Plan:
    waypoints: np.ndarray
    """5x2, in metres and 1 s apart: x forward and y left of the camera now."""
    meta_action: str | None = None
    arrived: bool | None = None
    rationale: str | None = None


class PolicyInfo(msgspec.Struct, frozen=True):
    """The goal type and platforms that the policy was trained on, if its server reports them at GET / as ours does."""

    goal: Literal["far", "paper"] | None = None
    platforms: tuple[Platform, ...] = ()


class _Reply(msgspec.Struct):
    waypoints: Annotated[list[tuple[float, float]], msgspec.Meta(min_length=FUTURE_STEPS, max_length=FUTURE_STEPS)]
    # Another project's server may mean something else by these names.
    meta_action: Any = None
    arrived: Any = None
    rationale: Any = None


class PolicyClient:
    """A context manager around one kept-alive connection. The URL may end in /plan or not."""

    def __init__(self, url: str, timeout_s: float = TIMEOUT_S) -> None:
        self._url = _plan_url(url)
        self.url = without_secrets(str(self._url))
        """Without secrets, so that it can be printed and stored."""
        self._timeout_s = timeout_s
        self._http = httpx2.Client(
            timeout=httpx2.Timeout(timeout_s, connect=min(CONNECT_TIMEOUT_S, timeout_s)),
            # A proxy that the environment names would reach its own loopback, not ours.
            trust_env=not _is_loopback(self._url.host),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def check_listening(self) -> PolicyInfo:
        """Check that a server is there, before long work starts. Any answer will do, even a closed connection."""
        root = self._url.copy_with(path=self._url.path.removesuffix(PLAN_PATH) + "/")
        with self._explained_failures(), suppress(*_CONNECTION_DROPPED, msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(self._http.get(root).content, type=PolicyInfo)
        return PolicyInfo()

    def plan(self, jpegs: Sequence[bytes], history: ArrayLike, goal: ArrayLike, platform: str | None = None) -> Plan:
        """Request a plan from five images and positions 1 s apart, oldest first. Positions are in the robot's frame."""
        fields = {"history": _as_json(history), "goal": _as_json(goal)} | ({"platform": platform} if platform else {})
        response = self._post(fields, [("frames", (f"{at}.jpg", jpeg, "image/jpeg")) for at, jpeg in enumerate(jpegs)])
        if not response.is_success:
            error_type = OdometryRefusedError if _field(response, "code") == "odometry" else PolicyError
            message = _quoted(_field(response, "error") or response.text) or response.reason_phrase
            raise error_type(f"The policy at {self.url} answered {response.status_code}: {message}")
        try:
            reply = msgspec.json.decode(response.content, type=_Reply)  # which refuses NaN and infinity too
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise PolicyError(
                f'The reply of {self.url} is not JSON with "waypoints" of {FUTURE_STEPS}x2 finite numbers ({error}). '
                f"It was: {_quoted(response.text)}"
            ) from None
        return Plan(
            np.array(reply.waypoints),
            reply.meta_action if isinstance(reply.meta_action, str) else None,
            reply.arrived if isinstance(reply.arrived, bool) else None,
            reply.rationale if isinstance(reply.rationale, str) else None,
        )

    def _post(self, fields: dict[str, str], files: list[tuple[str, tuple[str, bytes, str]]]) -> httpx2.Response:
        with self._explained_failures():
            # Servers close an idle connection, and may do so just as a request is sent.
            with suppress(*_CONNECTION_DROPPED):
                return self._http.post(self._url, data=fields, files=files)
            return self._http.post(self._url, data=fields, files=files)

    @contextmanager
    def _explained_failures(self) -> Iterator[None]:
        try:
            yield
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise PolicyError(
                f"Nothing answers at {self.url} ({scrubbed(str(error))}). "
                "Start a server with `wildnav-model serve POLICY`, and give the URL that it prints."
            ) from None
        except httpx2.TimeoutException:
            raise PolicyError(
                f"The policy at {self.url} gave no plan in {self._timeout_s:g} s. Look at the server's log and load."
            ) from None
        except httpx2.HTTPError as error:
            raise PolicyError(
                f"The policy at {self.url} broke off ({scrubbed(str(error))}). Look at the server's log."
            ) from None


def _plan_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65_535:
        raise UsageError(
            f"{without_secrets(text)} is not a policy's URL, such as http://127.0.0.1:8000. "
            "To get one for a run or a baseline, start `wildnav-model serve POLICY`."
        )
    return url.copy_with(path=url.path.rstrip("/").removesuffix(PLAN_PATH) + PLAN_PATH)


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified  # servers print 0.0.0.0, and people paste it


def _as_json(positions_m: ArrayLike) -> str:
    return json.dumps(np.asarray(positions_m, float).tolist())


def _field(response: httpx2.Response, name: str) -> str | None:
    try:
        return str(response.json()[name])
    except (ValueError, KeyError, TypeError):
        return None


def _quoted(text: str) -> str:
    """The start of a text, on one line and without control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:MAX_QUOTE_CHARS]).strip()
