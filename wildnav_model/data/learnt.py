"""The footage that a run has learnt from. Another dataset can put the same video in another split."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.data.episodes import Episodes

REACH_S = HISTORY_STEPS + FUTURE_STEPS - 1
"""Episodes that are no farther apart share a frame."""


def learnt_lines(sets: Iterable[Episodes]) -> str:
    """A line for each run of overlapping episodes: its video, and its first and last `t`."""
    lines = []
    for episodes in sets:
        for part, table in episodes.tables("t"):
            t = table["t"].to_numpy()
            runs = np.split(t, np.flatnonzero(np.diff(t) > REACH_S) + 1)
            lines += [f"{part.shard.video_id} {run[0]} {run[-1]}\n" for run in runs]
    return "".join(lines)


def first_learnt(episodes: Episodes, lines: Path) -> str | None:
    """The id of an episode that shares a frame with those of `learnt_lines`."""
    runs = defaultdict(list)
    for video_id, first, last in map(str.split, lines.read_text("ascii").splitlines()):
        runs[video_id].append((int(first) - REACH_S, int(last) + REACH_S))
    for part, table in Episodes(p for p in episodes.parts if p.shard.video_id in runs).tables("episode_id", "t"):
        t, (starts, ends) = table["t"].to_numpy()[:, None], np.transpose(runs[part.shard.video_id])
        if len(shared := np.flatnonzero(((starts <= t) & (t <= ends)).any(axis=1))):
            return table["episode_id"][shared[0]].as_py()
    return None
