"""Tell URLs from paths, and remove passwords and signatures from URLs that are shown or stored."""

import os
import re

from wildnav_format.errors import UsageError

_SECRET = re.compile(r"sig|token|key|secret|auth|credential|passw|policy|hmac")
# Sites join those to any prefix, as in tempauth and vkey. So the harmless words are listed, and not the others.
_ORDINARY = re.compile(
    r"^((co)?author(?!i[sz])|key(board|frame|note|stone|word)|(don|hoc|joc|mon|tur|whis)key"
    r"|(as|con|de|en|in|rede|re)sign|(fore|in|over)?sight|sigma|signa(ge|l)|signpost|secretar)"
)
_SIGNED_FOLDER = re.compile(r"/[^/]*(hmac|signature|token)=[^/]*(?=/)", re.IGNORECASE)
# Secret keys may hold slashes, so this goes further than a parser would. Digits after the colon are a port.
_LOGIN = re.compile(r"^(\w[\w+.-]*://)(?:[^/?#]*@|[^/?#:\[]*:(?!\d*(?:[/?#]|$))[^@]*@)")


def is_url(text: str) -> bool:
    return bool(re.match(r"[a-zA-Z][\w+.-]+://", text)) and not text.startswith("file://")


def is_web(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def without_secrets(url: str) -> str:
    """Removes credentials. A query often names the video, so it is removed only when it looks signed."""
    address, _, query = _LOGIN.sub(r"\1", url).partition("?")
    address, _, fragment = address.partition("#")
    address = _SIGNED_FOLDER.sub("", address)
    address += f"#{fragment}" if fragment and not _is_signed(fragment) else ""
    return f"{address}?{query}" if query and not _is_signed(query.replace("#", "&")) else address


def has_secrets(url: str) -> bool:
    """Whether it has a password or a signature. A user name is allowed: Azure and SFTP addresses need one."""
    login = _LOGIN.match(url)
    return bool(login and ":" in login[0].removeprefix(login[1])) or bool(_is_signed(url.partition("?")[2]))


def scrubbed(message: str) -> str:
    """Removes credentials from another library's message, which may quote any address that it tried."""
    message = re.sub(r"\w+://[^\s'\"]+", lambda url: without_secrets(url[0]), message)
    return re.sub(r"[?&][^\s'\"]*=[^\s'\"]*", lambda query: "" if _is_signed(query[0]) else query[0], message)


def parse_location(text: str) -> str:
    """Normalises a typed path or store URL. A path stays relative. Refuses web addresses and credentials."""
    if not is_url(text):
        # Not Path.expanduser, which raises on a file named "~walk.mp4".
        return os.path.expanduser(text.removeprefix("file://"))  # noqa: PTH111
    if is_web(text):
        raise UsageError(f"{without_secrets(text)} is on the web, which serves only videos. Give a path or s3://...")
    if has_secrets(text):
        raise UsageError(
            f"The address {without_secrets(text)} was given with a password or signature. Give it without, and put "
            "the credentials in the environment (for S3: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)."
        )
    protocol, _, rest = text.partition("://")
    if not rest.strip("/"):
        raise UsageError(f"{text} names no bucket or folder. Give one, as in s3://bucket/folder.")
    return f"{protocol.lower()}://{rest.rstrip('/')}"


def _is_signed(query: str) -> bool:
    names = " ".join(re.findall(r"(?:^|&)([^=&]*)=", query))
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|.", names)
    return bool(_SECRET.search("".join(_ORDINARY.sub(" ", word.lower()) for word in words)))
