"""Markdown for artifacts, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def text(words: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(str(words).split()))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(text, cells))} |" for cells in lines)


def verbatim(lines: str) -> str:
    fence = "```" + max(re.findall("`+", lines), key=len, default="")
    return f"{fence}text\n{lines.rstrip()}\n{fence}"
