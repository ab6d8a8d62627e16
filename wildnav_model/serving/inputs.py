"""Validation of a caller's numbers and frames. A network answers nonsense with a plan that looks like any other.

Frames are preprocessed by training's own `decode` and `fit`.
"""

import contextlib
import io
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from wildnav_format.errors import RunError, UsageError
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.data.images import decode, fit
from wildnav_model.policies.base import MIN_STEP_M


class Limits(NamedTuple):
    speed_mps: float
    acceleration_mps2: float
    """Of speeding up."""
    braking_mps2: float
    """Of any change of velocity, so of turning too."""


LIMITS = {"walk": Limits(4, 2.5, 4), "robot": Limits(5, 3, 5), "drive": Limits(70, 7, 12)}
"""Beyond what the factory keeps of each, errors of scale included. A walker or a robot may stop dead from top speed."""
MAX_GOAL_M = 5_000
ORIGIN_TOLERANCE_M = 0.001
MAX_SPEED_UP = 2
"""What a `paper` goal may ask for, as a multiple of the pace so far."""


Frame = bytes | bytearray | memoryview | str | os.PathLike[str] | np.ndarray | Image.Image
"""An image file or its content, an RGB array or a Pillow image."""
T = TypeVar("T")
R = TypeVar("R")

FORMATS = ("JPEG", "PNG", "WEBP")
MAX_PIXELS = 40_000_000
"""8K video has 33 million."""
_TOO_LARGE = f"It has more than {MAX_PIXELS:,} pixels. Scale it down; 640 px on the long side is enough."


class InputError(UsageError, ValueError):
    """A frame or a number that cannot be planned from."""


class OdometryError(InputError):
    """A history that the platform cannot have travelled. A later one may be sound again."""


def numbers(value: ArrayLike, shape: tuple[int, ...], name: str, form: str) -> np.ndarray:
    """Validates an array and returns a float64 copy. `form` describes the shape in an error."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} must be {form}, but its rows differ in length.") from None
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must be {form}, but it holds something that is not a number.")
    if array.shape != shape:
        raise InputError(f"{name} must be {form}, but its shape is {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity. Give finite numbers.")
    return array.astype(np.float64)


def checked_history(value: ArrayLike, platform: str) -> np.ndarray:
    history = numbers(value, (HISTORY_STEPS, 2), "history", f"{HISTORY_STEPS} positions [x, y] in metres")
    if np.abs(history[-1]).max() > ORIGIN_TOLERANCE_M:
        raise InputError(
            f"history must end at 0,0, but it ends at {history[-1, 0]:g},{history[-1, 1]:g}. Give the oldest position "
            "first, and all of them as seen from the camera now: x forward, y left."
        )
    history[-1] = 0  # CityWalker would take the bearing of a rounding error
    history = _as_stored(history)
    if problem := _impossible_motion(history, LIMITS[platform]):
        others = [name for name, limits in LIMITS.items() if not _impossible_motion(history, limits)]
        raise OdometryError(
            f"history {problem} for the platform {platform}. Give metres, one second apart, and check that the "
            f"odometry did not jump.{f' If the platform is {others[-1]}, say so.' if others else ''}"
        )
    return history


def checked_goal(value: ArrayLike) -> np.ndarray:
    goal = numbers(value, (2,), "goal", "one position [x, y] in metres")
    if (distance_m := np.hypot(*goal)) > MAX_GOAL_M:
        raise InputError(
            f"goal is {distance_m:.4g} m from the camera, and the limit is {MAX_GOAL_M:,}. Give metres, in the same "
            "axes as the other positions."
        )
    return _as_stored(goal)


def checked_platform(value: str) -> str:
    if value not in MIN_STEP_M:
        raise InputError(f"platform must be one of {', '.join(MIN_STEP_M)}, not {value!r:.40}.")
    return value


def check_paper_goal(history: np.ndarray, goal: np.ndarray, platform: str) -> None:
    """Refuses a distant goal: a run trained on `paper` goals is there in five seconds, however far that is."""
    reach_m = FUTURE_STEPS * MAX_SPEED_UP * max(_top_speed_mps(history), MIN_STEP_M[platform])
    if (distance_m := np.hypot(*goal)) > reach_m:
        raise InputError(
            f"This run learnt 'paper' goals, which say where to be in {FUTURE_STEPS} s, so it would sprint to one "
            f"{distance_m:.1f} m away. Give the point of your route that is {FUTURE_STEPS} s ahead (at this pace, "
            f"within {reach_m:.1f} m), or train on a dataset built with --goal far."
        )


def _impossible_motion(history: np.ndarray, limits: Limits) -> str | None:
    """Describes a limit that the history breaks. A policy keeps its pace, so it would answer a jump with a sprint."""
    velocities = np.diff(history, axis=0)
    speeds = np.hypot(*velocities.T)
    for what, values, limit in (
        ("moves {:.4g} m", speeds, limits.speed_mps),
        ("speeds up by {:.3g} m/s", np.diff(speeds), limits.acceleration_mps2),
        ("changes its velocity by {:.3g} m/s", np.hypot(*np.diff(velocities, axis=0).T), limits.braking_mps2),
    ):
        if values.max() > limit:
            return f"{what.format(values.max())} in a second, and the limit is {limit:g}"
    return None


def _as_stored(positions_m: np.ndarray) -> np.ndarray:
    """Rounds to millimetres, as datasets do. Half a millimetre of history becomes several after five seconds."""
    return positions_m.round(3) + 0.0


def _top_speed_mps(history: np.ndarray) -> float:
    return float(np.hypot(*np.diff(history, axis=0).T).max())


def each_frame(frames: Iterable[T], work: Callable[[T], R]) -> list[R]:
    """Applies `work` to each of exactly five frames. An error says which frame it is about."""
    is_one = isinstance(frames, bytes | bytearray | memoryview | str) or not isinstance(frames, Iterable)
    listed = [] if is_one else list(frames)
    if len(listed) != HISTORY_STEPS:
        raise InputError(
            f"frames must be {HISTORY_STEPS} images, one second apart and the oldest first, not "
            f"{'a single value' if is_one else len(listed)}."
        )
    results = []
    for number, frame in enumerate(listed, 1):
        try:
            results.append(work(frame))
        except InputError as error:
            raise InputError(f"Frame {number} of {HISTORY_STEPS}: {error}") from None
    return results


def fitted(frame: Frame, size: tuple[int, int]) -> np.ndarray:
    """Letterboxes a frame to upright uint8 RGB. It always copies, since camera drivers reuse their buffers."""
    if isinstance(frame, np.ndarray | Image.Image):
        return np.array(fit(_rgb(frame), size), order="C")
    content = _content(frame)
    with _reading():
        _header(content)
        return decode(content, size)


def check_frame(frame: Frame) -> None:
    """Refuses the same frames as `fitted`, at a fraction of the cost, for a policy that uses no images."""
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
        raise InputError(f"It is of mode {image.mode}, as depth images are. Give the camera's image, in 8 bits.")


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
        raise InputError("It is not a JPEG, PNG or WebP image.") from None
    except (OSError, ValueError, SyntaxError, RunError):
        raise InputError("It is damaged or cut short. Give the whole image.") from None
