"""Getting Pi3X or LoGeR ready, for the commands that reconstruct."""

from collections.abc import Iterable

from wildnav_data.cli.terminal import aside, waiting
from wildnav_data.pipeline import runs
from wildnav_data.pipeline.jobs import Footage
from wildnav_data.pipeline.workers import Workers
from wildnav_data.reconstruct.learned.settings import LICENCE_NOTICE


def prepare_pose_model(footages: Iterable[Footage], workers: Workers) -> None:
    if footage := next((footage for footage in footages if footage.needs_model), None):
        aside.print(LICENCE_NOTICE, soft_wrap=True)
        with waiting(f"Loading {footage.backend} (the first time, a download of several GB)"):
            runs.prepare_pose_model(footage.settings, workers)
