"""Writes walks as files: videos, their true poses, and a manifest for `wildnav build`."""

import csv
import hashlib
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from joblib import cpu_count

from wildnav_format.errors import UsageError
from wildnav_format.vocabulary import Platform
from wildnav_sim.encode import write_video
from wildnav_sim.spec import CITY, WalkStyle, walk_series
from wildnav_sim.walk import Walk

FRAMES_AHEAD = 8
DIGESTS = ".simulated"
"""Lists the digest of every file written to its folder. Only such a file may be replaced."""


def reference_path(video_path: Path) -> Path:
    return video_path.with_suffix(".reference.csv")


def write_walk(walk: Walk, video_path: Path, frames: Iterable[np.ndarray] | None = None) -> None:
    """Write the video and its true poses. `frames` replaces the walk's own, for instance when degraded."""
    with _staged(video_path.parent, [reference_path(video_path).name, video_path.name]) as (poses, video):
        truth = np.column_stack(walk.truth(walk.frame_times))
        np.savetxt(poses, truth, "%.6f", ",", header="t,x,y,yaw", comments="")
        write_video(video, walk.frames() if frames is None else frames, walk.spec.fps)


def write_walks(
    folder: Path,
    minutes: float,
    seed: int = 0,
    on_progress: Callable[[float], object] = lambda seconds: None,
    platform: Platform = "walk",
    split: str | None = None,
    style: WalkStyle = "steady",
) -> Path:
    """Write a series of walks and return its manifest. `on_progress` gets each frame's duration, one call at a time."""
    specs = {folder / f"{name}.mp4": spec for name, spec in walk_series(minutes, seed, platform, style).items()}
    manifest = folder / "manifest.csv"
    _check_replaceable(folder, [manifest, *specs, *map(reference_path, specs)])
    cancelled, progress_lock = threading.Event(), threading.Lock()

    def with_progress(frames: Iterable[np.ndarray], fps: float) -> Iterator[np.ndarray]:
        for frame in frames:
            if cancelled.is_set():
                raise CancelledError
            yield frame
            with progress_lock:
                on_progress(1 / fps)

    def write(path: Path) -> list[str]:
        walk = Walk.generate(specs[path])
        write_walk(walk, path, with_progress(_render_ahead(walk, renderers), walk.spec.fps))
        camera = f"{walk.mount.lens.fov_deg:.3f}", f"{walk.mount.height_m:.4f}"
        return [path.name, CITY, platform, *camera, *([split] if split else [])]

    # Threads suffice: both the renderer and the encoder release the GIL.
    with ThreadPoolExecutor(cpu_count()) as renderers, ThreadPoolExecutor(cpu_count()) as writers:
        try:
            rows = [writers.submit(write, path) for path in specs]
            for row in as_completed(rows):
                row.result()
        finally:
            cancelled.set()
            writers.shutdown(cancel_futures=True)
    with _staged(folder, [manifest.name]) as (staged,), staged.open("w", newline="", encoding="utf-8") as file:
        header = ["path", "city", "platform", "fov_deg", "camera_height_m", *(["split"] if split else [])]
        csv.writer(file).writerows([header, *(row.result() for row in rows)])
    return manifest


def _render_ahead(walk: Walk, renderers: Executor) -> Iterator[np.ndarray]:
    """The walk's frames, a few at a time, so that a single video also keeps several cores busy."""
    pending: deque[Future[np.ndarray]] = deque()
    for t in walk.frame_times:
        pending.append(renderers.submit(walk.render, t))
        if len(pending) > FRAMES_AHEAD:
            yield pending.popleft().result()
    yield from (frame.result() for frame in pending)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _check_replaceable(folder: Path, paths: Iterable[Path]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / DIGESTS).touch()
    except OSError as error:
        raise UsageError(f"Cannot write to the folder {folder}: {error.strerror}. Choose another.") from error
    ours = set((folder / DIGESTS).read_text("ascii").split())
    for path in paths:
        if path.exists() and not (path.is_file() and _digest(path) in ours):
            raise UsageError(
                f"{path} was not written by the simulator, or has been edited. Move it, or choose another folder."
            )


_digests_lock = threading.Lock()


@contextmanager
def _staged(folder: Path, names: list[str]) -> Iterator[list[Path]]:
    """Yield temporary paths, and move them to their names in the folder once all are written."""
    _check_replaceable(folder, [folder / name for name in names])
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=folder) as staging:
        parts = [Path(staging, f"{index}.part") for index in range(len(names))]
        yield parts
        with _digests_lock, (folder / DIGESTS).open("a", encoding="ascii") as digests:
            digests.writelines(f"{_digest(part)}\n" for part in parts)
        for part, name in zip(parts, names, strict=True):
            part.replace(folder / name)
