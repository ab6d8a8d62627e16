"""Failures that users can act on. Each message names the cause and the remedy."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
