"""Failures that users can act on. Each message names the cause and the remedy."""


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
