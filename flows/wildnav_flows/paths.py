"""Runs, results and settings files, which cannot lie in a bucket as datasets can."""

from pathlib import Path

from wildnav_data.io.paths import locate
from wildnav_format.errors import UsageError


def local_path(given: str) -> Path:
    """As a Path, a URL would become a local folder named "s3:"."""
    if not isinstance(path := locate(given), Path):
        raise UsageError(f"{given} is not on this machine. Give a path, on a shared drive if other machines need it.")
    return path
