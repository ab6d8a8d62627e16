"""wildnav report."""

from collections.abc import Sequence
from pathlib import Path

from wildnav_data.cli.terminal import count, say, waiting
from wildnav_data.io.paths import locate
from wildnav_data.report.writing import write_report
from wildnav_format.errors import UsageError


def run_report(location: str, out: str, predictions: Sequence[str], tail: str | None, sample_size: int) -> int:
    folder = locate(out)
    if not out or not isinstance(folder, Path) or folder.is_file():
        raise UsageError(f"'{out}' is not a local folder. Give --out a folder on this machine.")
    with waiting("Writing the report"):
        written = write_report(location, folder, predictions, tail, sample_size)
    sampled = f", with images of {written.sampled:,}" if written.sampled < written.episodes else ""
    say(f"The report covers {count(written.videos, 'video')} and {count(written.episodes, 'episode')}{sampled}.")
    say(f"Open it in a browser: {written.index.resolve().as_uri()}", "bold")
    return 0
