"""Telling URLs from paths, and URLs as they may be shown and kept: without passwords and signed parameters."""

import re

_SECRET_PART = re.compile(r"token|secret|credential|passw|hmac|signature|authenti|authori[sz]")
# These also lie within ordinary words, such as author, keyword and design, so they count only in known compounds.
_SECRET_WORD = re.compile(
    r"(o|l|x|api|access|account|admin|amz|app|auth|aws|cdn|client|dev|developer|enc|hash|licen[cs]e|master|pass|play"
    r"|private|public|rl|security|session|share|shared|sign|ssh|stream|url|user|video|ws)*"
    r"(sig|sign|signed|key|auth|policy)s?(id|code|hash|info|key|pair|str|v|value)*"
)
_SIGNED_FOLDER = re.compile(r"/[^/]*(hmac|signature|token)=[^/]*(?=/)", re.IGNORECASE)
# Secret keys may hold slashes, so this goes further than a parser would. Digits after the colon are a port.
_LOGIN = re.compile(r"^(\w[\w+.-]*://)(?:[^/?#]*@|[^/?#:\[]*:(?!\d*(?:[/?#]|$))[^@]*@)")


def is_url(text: str) -> bool:
    return bool(re.match(r"[a-zA-Z][\w+.-]+://", text)) and not text.startswith("file://")


def is_web(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def without_secrets(url: str) -> str:
    """A query often names the video, so it goes only when it looks signed."""
    address, _, query = _LOGIN.sub(r"\1", url).partition("?")
    address, _, fragment = address.partition("#")
    address = _SIGNED_FOLDER.sub("", address)
    address += f"#{fragment}" if fragment and not _is_signed(fragment) else ""
    return f"{address}?{query}" if query and not _is_signed(query.replace("#", "&")) else address


def has_secrets(url: str) -> bool:
    """A user's name alone is none: Azure and SFTP addresses need one."""
    login = _LOGIN.match(url)
    return bool(login and ":" in login[0].removeprefix(login[1])) or bool(_is_signed(url.partition("?")[2]))


def scrubbed(message: str) -> str:
    """Another library's message, which may quote any address that it tried."""
    message = re.sub(r"\w+://[^\s'\"]+", lambda url: without_secrets(url[0]), message)
    return re.sub(r"[?&][^\s'\"]*=[^\s'\"]*", lambda query: "" if _is_signed(query[0]) else query[0], message)


def _is_signed(query: str) -> bool:
    names = " ".join(re.findall(r"(?:^|&)([^=&]*)=", query))
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", names)
    return bool(_SECRET_PART.search(names.lower())) or any(_SECRET_WORD.fullmatch(word.lower()) for word in words)
