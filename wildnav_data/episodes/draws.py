"""Chance that is the same on every machine, in every run and in any order."""

import hashlib


def draw(*keys: str | int) -> float:
    """A number in [0, 1) that depends on the keys alone."""
    digest = hashlib.sha256("/".join(map(str, keys)).encode()).digest()
    return int.from_bytes(digest[:6], "big") / 2**48
