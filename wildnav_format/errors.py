"""Failures that users can act on. Each message names the cause and the remedy."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MIN_DRIVERS = {"12": 525, "13": 580}
"""NVIDIA's, by CUDA's major version."""


class UsageError(Exception):
    """The call is wrong, so no work starts (exit status 2)."""


class RunError(Exception):
    """Work that has started cannot go on (exit status 1)."""


class SourceError(RunError):
    """One video or file cannot be processed. A build goes on with the others (exit status 1)."""


class TeacherError(SourceError):
    """The teacher's server failed. It says nothing of the video."""


class StoreError(SourceError):
    """A store refused or did not answer. It is no OSError, so that it is never taken for a damaged file."""


class FileChanged(StoreError):
    """A file on a store was replaced between two reads of it."""


@contextmanager
def store_errors_as_usage() -> Iterator[None]:
    """Raises UsageError for a store that cannot be reached. Before work starts, that is no video's failure."""
    try:
        yield
    except StoreError as error:
        raise UsageError(str(error)) from None


@contextmanager
def file_errors_as_usage(file: Path) -> Iterator[None]:
    """Raises a UsageError that names the file, for an OSError or ValueError in reading what a user wrote."""
    try:
        yield
    except UnicodeDecodeError:
        raise UsageError(f"{file}: it is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise UsageError(f"{file}: it cannot be read ({error.strerror}); check its name and permissions") from None
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None


def check_file_size(file: Path, max_mb: int) -> None:
    if file.stat().st_size > max_mb * 1e6:
        raise ValueError(f"it is larger than the limit of {max_mb} MB; make it smaller")


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def explain_cuda_error(error: Exception, torch_version: str, cuda_version: str | None) -> str:
    """Says in one line why CUDA did not start, and the remedy."""
    cause = re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".")
    cuda = (cuda_version or "").partition(".")[0]
    needs = f"Its CUDA {cuda} build needs NVIDIA driver {MIN_DRIVERS[cuda]} or later. " if cuda in MIN_DRIVERS else ""
    return (
        f"torch {torch_version} cannot use the GPU ({cause}). {needs}Update the driver, or install a torch "
        "that was built for the CUDA version that nvidia-smi shows (torch==2.10.0 for CUDA 12)."
    )
