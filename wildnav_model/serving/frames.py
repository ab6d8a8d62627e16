"""From frames as users have them to the pictures that training saw, by training's own `decode` and `fit`."""

import contextlib
import io
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from wildnav_format.errors import RunError
from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.data.pictures import decode, fit
from wildnav_model.serving.inputs import InputError

Frame = bytes | bytearray | memoryview | str | os.PathLike[str] | np.ndarray | Image.Image
"""A picture file or its content, an RGB array or a Pillow image."""
Given = TypeVar("Given")
Made = TypeVar("Made")

FORMATS = ("JPEG", "PNG", "WEBP")
MAX_PIXELS = 40_000_000
"""8K video has 33 million."""
_TOO_LARGE = f"It has more than {MAX_PIXELS:,} pixels. Scale it down; 640 px on the long side is enough."


def each_frame(frames: Iterable[Given], work: Callable[[Given], Made]) -> list[Made]:
    """Checks their number, and says in an error which one it is about."""
    is_one = isinstance(frames, bytes | bytearray | memoryview | str) or not isinstance(frames, Iterable)
    listed = [] if is_one else list(frames)
    if len(listed) != HISTORY_STEPS:
        raise InputError(
            f"frames must be {HISTORY_STEPS} pictures, one second apart and the oldest first, not "
            f"{'a single value' if is_one else len(listed)}."
        )
    made = []
    for number, frame in enumerate(listed, 1):
        try:
            made.append(work(frame))
        except InputError as error:
            raise InputError(f"Frame {number} of {HISTORY_STEPS}: {error}") from None
    return made


def fitted(frame: Frame, size: tuple[int, int]) -> np.ndarray:
    """(height, width, 3) uint8 RGB, upright, and never the caller's own memory, which a camera driver reuses."""
    if isinstance(frame, np.ndarray | Image.Image):
        return np.array(fit(_rgb(frame), size), order="C")
    content = _content(frame)
    with _reading():
        _header(content)
        return decode(content, size)


def check(frame: Frame) -> None:
    """For a policy that sees no pictures: it refuses the same frames, at a fraction of the cost."""
    if isinstance(frame, np.ndarray | Image.Image):
        _rgb(frame)
        return
    content = _content(frame)
    with _reading():
        image = _header(content)
        image.draft("L", (1, 1))
        image.load()


def _content(frame: Frame) -> bytes:
    if isinstance(frame, bytes | bytearray | memoryview):
        return bytes(frame)
    if not isinstance(frame, str | os.PathLike):
        raise InputError(f"It is a {type(frame).__name__}. Give a JPEG's bytes or path, an RGB array or a PIL image.")
    try:
        return Path(frame).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"{frame!s:.200} cannot be read ({error.strerror}).") from None


def _header(content: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    _check_image(image)
    return image


def _check_image(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise InputError(_TOO_LARGE)
    if image.mode.startswith(("I", "F")):
        raise InputError(f"It is of mode {image.mode}, as depth pictures are. Give the camera's picture, in 8 bits.")


def _rgb(frame: np.ndarray | Image.Image) -> np.ndarray:
    if isinstance(frame, Image.Image):
        with _reading():
            _check_image(frame)
            frame = np.asarray(ImageOps.exif_transpose(frame).convert("RGB"))
    layered = frame[..., None] if frame.ndim == 2 else frame
    if frame.dtype != np.uint8 or layered.ndim != 3 or layered.shape[2] not in (1, 3, 4) or not frame.size:
        raise InputError(f"It is {frame.dtype} of shape {frame.shape}. Give uint8 RGB of shape (height, width, 3).")
    if frame.shape[0] * frame.shape[1] > MAX_PIXELS:
        raise InputError(_TOO_LARGE)
    return np.broadcast_to(layered[..., :3], (*frame.shape[:2], 3))


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(_TOO_LARGE) from None
    except Image.UnidentifiedImageError:
        raise InputError("It is not a JPEG, PNG or WebP picture.") from None
    except (OSError, ValueError, SyntaxError, RunError):
        raise InputError("It is damaged or cut short. Give the whole picture.") from None
