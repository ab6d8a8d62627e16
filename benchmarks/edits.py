"""Whether edited walks get wrong labels that look right: python -m benchmarks.edits [--help]

A render is scored against its truth, and a real clip against its own unedited result. The last column must be 0.
"""

import argparse
import functools
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import edits
from benchmarks.harness.command import footage
from benchmarks.harness.editing import player
from benchmarks.harness.scoring import Path as TruePath
from benchmarks.harness.scoring import score, window
from benchmarks.harness.stages import noisy_boxes, solve
from wildnav_data.episodes.uncertainty import error_and_confidence
from wildnav_data.video.probe import probe
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

CONFIDENT, WRONG = 0.5, 0.2
STANDING_M = 0.25
"""Waypoints nearer than this are a standstill's, of which 20% is a few centimetres."""
WALK_S = 42
SEEDS = (11, 12, 13)
CLIPS = ("tours/stairs_then_alley.mp4@36", "tours/slows_to_a_stop.mp4@0", "tours/night_arcade_and_back_4fps.mp4@0")
"""After the @ is the second at which to begin. Thresholds were chosen on seeds 1 and 2 and on other tours."""
EDITS = {
    "none": edits.Edit(),
    "switch 1.2x": edits.zoom(1.2),
    "switch 1.5x": edits.zoom(1.5),
    "switch 0.5x": edits.zoom(0.5),
    "switch 3x": edits.zoom(3),
    "zoom 1.6x in 2 s": edits.zoom(1.6, 2),
    "zoom 0.7x in 5 s": edits.zoom(0.7, 5),
    "zoom 1.6x in 20 s": edits.zoom(1.6, 20, at_s=7),
    "zoom 1.3x in 20 s": edits.zoom(1.3, 20, at_s=7),
    "zoom 0.6x in 20 s": edits.zoom(0.6, 20, at_s=7),
    "crop to a corner": edits.crop(0.34, 0.34, 0.66, 0.66),
    "crop one side": edits.crop(0, 0, 0.75, 1),
    "4:3 as 16:9": edits.stretch(4 / 3),
    "16:9 as 4:3": edits.stretch(3 / 4),
    "upside down": edits.upside_down(),
    "rolled midway": edits.roll(90, 1, at_s=15),
    "portrait midway": edits.portrait_from(15),
    "declared slow motion": edits.retimed(0.5, is_declared=True),
    "slowed 1.5x": edits.retimed(1 / 1.5),
    "sped up 1.25x": edits.retimed(1.25),
    "sped up 1.5x": edits.retimed(1.5),
    "stereo pair": edits.stereo(),
    "blurred fill": edits.blurred_fill(),
}
PANORAMA = "rides/equirectangular_walk.mp4"


class Original(NamedTuple):
    frame_at: Callable
    boxes_at: Callable
    duration_s: float
    fps: float
    truth: list | None
    """None for a real clip."""


def rendered(seed: int) -> Original:
    walk = Walk.generate(WalkSpec(seed, WALK_S, fps=10))
    boxes = noisy_boxes(walk)

    def boxes_at(t):
        return boxes.get(t) or walk.boxes(t)

    return Original(functools.lru_cache(10 * WALK_S)(walk.render), boxes_at, WALK_S, 10, [walk.truth(walk.frame_times)])


def filmed(clip: str) -> Original:
    """Without boxes, as with --no-detect, so that the metres come from the gait or the usual height."""
    name, start_s = clip.split("@")
    frames = functools.cache(lambda: player(footage() / name, rate_hz=30, start_s=float(start_s), length_s=WALK_S))
    info = probe(footage() / name)
    duration_s = min(info.duration_s - float(start_s), WALK_S)
    return Original(lambda t: frames()[0](t + float(start_s)), lambda _: [], duration_s, min(info.fps, 10), None)


def screened(original: Original, edit: edits.Edit, video: Path):
    if not video.exists():
        edit.write(video, original.frame_at, original.duration_s, original.fps)
    seconds = range(int(original.duration_s / edit.true_time(1)))
    return solve(video, edit.boxes(original.boxes_at, seconds, 16 / 9)).screened()


def episodes(segments, truth, edit: edits.Edit) -> np.ndarray:
    """Each episode's confidence, its `metric`, and how far its true waypoints are; NaN where the truth has no path."""
    rows = []
    for path in segments:
        for second in range(int(np.ceil(path.t[0])) + 4, int(path.t[-1]) - 4):
            # Waypoints are a true second apart, however fast the file plays.
            shift_s = second - edit.true_time(second)
            shifted = [TruePath(true.t + shift_s, true.x, true.y, true.yaw) for true in truth]
            scored = [
                (score(true, [path], [second]).metric, np.abs(seen[0][1:]).mean())
                for true in shifted
                if (seen := window(true, second))
            ]
            poses = [path.pose_at(t) for t in range(second - 4, second + 6)]
            rows.append((error_and_confidence(poses)[1], *(scored[0] if scored else (np.nan, np.nan))))
    return np.reshape(rows, (-1, 3))


def _wrong(rows: np.ndarray) -> int:
    return int(((rows[:, 0] >= CONFIDENT) & (rows[:, 1] > WRONG)).sum())


def table(title: str, sources: list[str], names: list[str], folder: Path) -> int:
    found, verdicts = {name: [] for name in names}, {name: Counter() for name in names}
    for source in sources:
        original = rendered(int(source)) if source.isdigit() else filmed(source)
        truth = original.truth
        for name in names:
            video = folder / f"{Path(source).name} {name.replace(':', ' to ')}.mp4"
            segments, spans = screened(original, EDITS[name], video)
            truth = segments if truth is None else truth
            found[name].append(episodes(segments, truth, EDITS[name]))
            print(
                f"{source}, {name}: {len(found[name][-1])} episodes, {_wrong(found[name][-1])} wrong", file=sys.stderr
            )
            for span in spans:
                verdicts[name][span.verdict] += (span.end_s - span.start_s) * (span.verdict != "kept")
    print(f"\n| {title} | Episodes | Median `metric` | Seconds dropped | Confident | and wrong |\n{'|---' * 6}|")
    total = 0
    for name in names:
        confidence, error, distance_m = np.concatenate(found[name]).T
        wrong = [_wrong(rows) for rows in found[name]]
        median = f"{np.nanmedian(error):.1%}" if np.isfinite(error).any() else ""
        dropped = ", ".join(f"{verdict} {s:.0f}" for verdict, s in verdicts[name].most_common() if s >= 0.5)
        culprits = "".join(f", {count} of {source}" for source, count in zip(sources, wrong, strict=True) if count)
        if standing := ((confidence >= CONFIDENT) & (error > WRONG) & (distance_m < STANDING_M)).sum():
            culprits += f" ({standing} standing)"
        confident = (confidence >= CONFIDENT).sum()
        print(f"| {name} | {len(error)} | {median} | {dropped} | {confident} | {sum(wrong)}{culprits} |")
        total += sum(wrong)
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="*", default=[str(seed) for seed in SEEDS])
    parser.add_argument("--clips", nargs="*", default=list(CLIPS))
    parser.add_argument("--edits", nargs="*", default=[""], help="only those whose names contain one of these")
    parser.add_argument("--keep", type=Path, help="a folder in which the edited videos stay for the next run")
    args = parser.parse_args()
    names = [name for name in EDITS if name == "none" or any(part in name for part in args.edits)]
    with tempfile.TemporaryDirectory() as scratch:
        (folder := args.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        groups = {"Rendered": args.seeds, "Real": args.clips}
        wrong = sum(table(title, sources, names, folder) for title, sources in groups.items() if sources)
    if args.clips:
        print(f"\n360° video: {', '.join(span.verdict for span in solve(footage() / PANORAMA).screened().spans)}")
    print(f"\nConfident and wrong in all: {wrong}")


if __name__ == "__main__":
    main()
