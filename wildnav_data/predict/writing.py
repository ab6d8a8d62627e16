"""Puts plans and pictures together into a file, which never replaces one that is not ours."""

import itertools
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from wildnav_data.predict.asking import Second
from wildnav_data.predict.drawing import drawn_frame, drawn_panel
from wildnav_data.predict.pictures import Picture
from wildnav_data.screen.spans import Reason
from wildnav_data.video.encode import write_video
from wildnav_data.video.files import PAINTED_MARK, is_painted
from wildnav_format.errors import UsageError


def check_out(out: Path) -> None:
    if out.exists() and not _is_ours(out):
        raise UsageError(f"{out} exists, and `wildnav predict` did not write it. Give another --out.")
    if out.suffix.lower() != ".mp4":
        raise UsageError(f"predict writes an MP4 file. End --out in .mp4, as in {out.stem}.mp4.")
    if not os.access(folder := next(filter(Path.exists, out.parents)), os.W_OK) or not folder.is_dir():
        raise UsageError(f"{folder} is not a folder that can be written to. Give another --out.")


def write_plans(
    out: Path, seconds: Iterator[Second], pictures: Iterator[Picture], fps: int, on_second: Callable[[int], object]
) -> Counter[Reason | None]:
    """Returns how many seconds went without a plan for each reason, and under None how many had one."""
    counts: Counter[Reason | None] = Counter()

    def frames() -> Iterator[np.ndarray]:
        for second in seconds:
            on_second(second.t)
            counts[second.why_no_plan] += 1
            panel = None
            for picture in itertools.islice(pictures, fps):
                panel = drawn_panel(second, picture) if panel is None else panel
                yield drawn_frame(picture, second.answer, panel)

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".wildnav-", dir=out.parent) as folder:
        draft = Path(folder, "draft")
        write_video(draft, frames(), fps, ending=PAINTED_MARK)
        check_out(out)  # again, as all this may have taken hours
        draft.replace(out)
    return counts


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb", buffering=0) as file:
        return is_painted(file)
