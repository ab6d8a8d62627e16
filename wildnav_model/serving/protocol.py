"""Reading a request for a plan, which is multipart/form-data."""

import json
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from wildnav_model.serving.inputs import InputError

MAX_PARTS = 32
MAX_TEXT_BYTES = 4096
PARTS = ("frames", "history", "goal", "platform")
_FORM = "Send multipart/form-data with five `frames` files, and `history` and `goal` as JSON text."


@dataclass(frozen=True, slots=True)
class Question:
    """As it was sent. The policy checks what it holds."""

    frames: list[bytes]
    history: Any
    goal: Any
    platform: str | None


async def read_question(request: Request) -> Question:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(415, _FORM)
    async with request.form(max_files=MAX_PARTS, max_fields=MAX_PARTS) as form:
        if unknown := set(form) - set(PARTS):  # a misspelt platform must not become the default one
            raise InputError(f"There is no part named {min(unknown)!r:.40}. The parts are {', '.join(PARTS)}.")
        files = [part for part in form.getlist("frames") if isinstance(part, UploadFile)]
        if len(files) < len(form.getlist("frames")):
            raise InputError("Each of frames must be a file: a part with a filename, such as curl's -F frames=@0.jpg.")
        platform = (await _text(form, "platform")).decode(errors="replace") if "platform" in form else None
        history, goal = await _json(form, "history"), await _json(form, "goal")
        return Question([await file.read() for file in files], history, goal, platform)


async def _text(form: FormData, name: str) -> bytes:
    parts = form.getlist(name)
    if len(parts) != 1:
        raise InputError(f"The request has {len(parts) or 'no'} parts named {name}. {_FORM}")
    text = parts[0].encode() if isinstance(parts[0], str) else await parts[0].read()
    if len(text) > MAX_TEXT_BYTES:
        raise InputError(f"{name} is longer than {MAX_TEXT_BYTES:,} bytes. {_FORM}")
    return text


async def _json(form: FormData, name: str) -> Any:
    text = await _text(form, name)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not JSON ({error}). Write a position as [1.5, -0.2].") from None
