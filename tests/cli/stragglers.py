"""A hundred small videos, of which one's download stalls and another hangs in a worker, until they are released."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tests.cli.command import QUICK, wildnav
from tests.dataset.made import new_dataset
from tests.video.site import serving
from wildnav_sim.encode import write_video

VIDEOS, HUNG, STALLED = 100, "000 hung.mp4", "stalled.mp4"
PATIENCE_S = 900

HANGING_STAGE = """
import time
from pathlib import Path

from wildnav_data.pipeline.stage import Filter
from wildnav_data.stages.track import Track


class Hang(Filter):
    name = "hang"
    precedes = (Track,)

    def run(self, footage):
        if footage.video.source == {hung!r}:
            Path({hanging!r}).touch()
            while not Path({released!r}).exists():
                time.sleep(0.1)
        return []
"""


def build_with_stragglers(folder: Path, *options, meanwhile=lambda: None, **how):
    """Builds with those options, which name the workers: they must see `folder` and this machine's loopback.

    Returns the sources that were published while the two were stuck, and the command's output once they are free.
    `meanwhile` is called just before that.
    """
    random, hanging, released = np.random.default_rng(0), folder / "hanging", folder / "released"
    for name in "videos", "site":
        (folder / name).mkdir()
    for name in f"site/{STALLED}", f"videos/{HUNG}", *(f"videos/{number:03}.mp4" for number in range(1, VIDEOS - 1)):
        write_video(folder / name, random.integers(256, size=(3, 48, 64, 3), dtype=np.uint8), 3)
    (plugin := folder / "hang.py").write_text(
        HANGING_STAGE.format(hung=HUNG, hanging=str(hanging), released=str(released))
    )
    settings = {"plugins": [str(plugin)], "stages": {"hang": {}}, "reconstruct": {"pixels": 57600, "points": 200}}
    (config := folder / "config.yaml").write_text(json.dumps(settings))
    dataset, places = new_dataset(folder / "data"), ("--out", folder / "data", "--cache", folder / "cache")

    with serving(folder / "site", stalled=[STALLED]) as site, ThreadPoolExecutor(1) as thread:
        arguments = folder / "videos", f"{site.url}/{STALLED}", *places, *QUICK, "--config", config, *options
        command = thread.submit(wildnav, "build", *arguments, timeout_s=2 * PATIENCE_S, **how)
        try:
            deadline = time.monotonic() + PATIENCE_S
            while len(dataset.published_ids()) < VIDEOS - 2 or not (hanging.exists() and site.stalling.is_set()):
                assert not command.done(), command.result()
                assert time.monotonic() < deadline, f"only {len(dataset.published_ids())} videos were published"
                time.sleep(0.2)
            published = {record.source for record in dataset.records().values()}
            meanwhile()
        finally:
            released.touch()
            site.released.set()
        return published, command.result()
