"""Failures that users can act on. Each message names the cause and the remedy."""


class UsageError(Exception):
    """The call is wrong, so no work starts (exit status 2)."""


class SourceError(Exception):
    """One video cannot be processed; the others go on (exit status 1)."""


class TeacherError(SourceError):
    """The teacher's server failed. It says nothing of the video."""
