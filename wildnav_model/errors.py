"""Failures that users can act on. Each message names the cause and the remedy."""


class UsageError(Exception):
    """The call is wrong, so no work starts (exit status 2)."""


class RunError(Exception):
    """Work that has started cannot go on (exit status 1)."""
