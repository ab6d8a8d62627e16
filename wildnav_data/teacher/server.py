"""The teacher's address, key and request limits. None of this is ever stored."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from wildnav_format.errors import UsageError

KEY_VARIABLE = "WILDNAV_TEACHER_KEY"
"""Not OPENAI_API_KEY, which many people have set and would not want sent to whatever server they name."""
DEFAULT_PATH = "/v1"
MIN_SECRET_CHARS = 12


@dataclass(frozen=True, slots=True)
class Server:
    origin: str
    """All that messages show of the URL, since some gateways put a token in the path."""
    path: str = field(repr=False)
    key: str = field(repr=False)
    requests: int
    timeout_s: float
    retries: int

    @classmethod
    def at(cls, url: str, requests: int, timeout_s: float, retries: int) -> "Server":
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
        except ValueError:
            is_valid = False
        if not is_valid:
            raise UsageError("--teacher takes a server's URL, such as http://localhost:8000/v1")
        if "@" in url or parts.query or parts.fragment:
            raise UsageError(f"--teacher takes a URL with no password or parameters. Put the key in {KEY_VARIABLE}.")
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{KEY_VARIABLE} holds a line break or another character that no key has. Set it again.")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or DEFAULT_PATH
        return cls(f"{parts.scheme}://{parts.netloc}", path, key, requests, timeout_s, retries)

    def without_key(self, answer: str) -> str:
        """Masks the key, which a gateway may quote in an answer. A short key, such as "none", may be a real word."""
        return answer.replace(self.key, "***") if len(self.key) >= MIN_SECRET_CHARS else answer

    def without_secrets(self, text: str) -> str:
        """Masks the key and the path, which servers quote in their errors."""
        for secret in filter(None, [self.key, self.path.removesuffix(DEFAULT_PATH)]):
            text = text.replace(secret, "***")
        return text
