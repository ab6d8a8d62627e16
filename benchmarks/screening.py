"""Seconds of real footage that screening keeps and leaks, by kind: python -m benchmarks.screening

The clips are in two halves. The prompts and thresholds were chosen on the first, so the second is the one to quote.
What each stretch shows is model-labelled.
"""

import argparse
import csv
import math
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import av
import pyarrow.parquet as pq

from benchmarks.harness.command import clips, footage, wildnav
from benchmarks.harness.editing import looped

WALK, END = "level walk", math.inf
PASSING = ("kept", "too_short")
HALVES = {True: "tuned on", False: "held out"}
SCREENS = {"scene model": (), "`--no-detect`": ("--no-detect", "--keep-faces")}

# Whatever is not listed of these clips could be either. The others of tours/ and walks/ are level walks throughout.
STRETCHES = {
    "stairs_then_alley": [("stairs", 3, 35), (WALK, 36, 68), ("stairs", 72, END)],
    "alleys_two_corners": [(WALK, 0, 76)],
    "night_arcade_and_back_4fps": [(WALK, 0, 55), (WALK, 64, END)],
    "tram_passes": [(WALK, 0, 20)],
    "narrow_pavement_looks_across": [(WALK, 0, 13), (WALK, 21, END)],
    "through_shop_doors": [(WALK, 0, 6), ("door", 6.5, 7.5), (WALK, 8, 18), ("door", 18.5, 19.5), (WALK, 20, END)],
    "portrait_then_rolled": [(WALK, 0, 15)],
    "snowy_campus_3fps": [(WALK, 0, 102)],
}
KINDS = {
    "stairs_forest_up": "stairs",
    "elevator_inside": "lift",
    "dissolve_boat_to_drone": "drone, boat or cable car",
    "low_drone_river": "drone, boat or cable car",
    "cable_car": "drone, boat or cable car",
    "car_road": "car, bicycle or train",
    "bicycle_road": "car, bicycle or train",
    "city_drive_4fps": "car, bicycle or train",
    "train_in_snow": "car, bicycle or train",
}
MOTIONS = {"walking": WALK} | dict.fromkeys(("driving", "cycling", "train"), "car, bicycle or train")
TUNED_ON = {
    *("stairs_then_alley", "through_shop_doors", "dense_crowd", "night_arcade_and_back_4fps", "seaside_town"),
    *("tram_passes", "crosswalk_shaky", "gopro_hero7_path", "snowy_campus_3fps", "elevator_inside", "car_road"),
    *("dissolve_boat_to_drone", "tripod_pedestrians", "low_drone_river", "city_drive_4fps"),
}
"""And of world/, every other clip of each motion, in the order of their names."""
SLOWED_BY = {"car_road": 12, "bicycle_road": 4, "city_drive_4fps": 2, "train_in_snow": 12, "cable_car": 3}
"""To a walker's pace, or as near to it as leaves two frames a second."""
EDITED_S = 30


class Case(NamedTuple):
    video: Path
    is_tuned_on: bool
    stretches: list[tuple[str, float, float]]


def slowed(video: Path, out: Path, factor: int, seconds: float) -> Path:
    """The first seconds of the video at a fraction of its speed, without encoding it again."""
    with av.open(str(video)) as source, av.open(str(out), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.dts is not None and packet.dts * factor * packet.time_base < seconds:
                packet.pts, packet.dts, packet.stream = packet.pts * factor, packet.dts * factor, stream
                packet.duration *= factor
                target.mux(packet)
    return out


def listed_cases(scratch: Path) -> list[Case]:
    cases = []
    for folder in ("tours", "walks", "reject", "rides"):
        for video in clips(folder):
            name, is_tuned_on = video.stem, video.stem in TUNED_ON
            kind = WALK if folder in ("tours", "walks") else KINDS.get(name, "other rejects")
            cases.append(Case(video, is_tuned_on, STRETCHES.get(name, [(kind, 0, END)])))
            if name in SLOWED_BY:
                edited = slowed(video, scratch / f"{name}_slowed.mp4", SLOWED_BY[name], EDITED_S)
                cases.append(Case(edited, is_tuned_on, [("ride, slowed", 0, END)]))
            if name in ("low_drone_river", "cable_car", "train_in_snow"):
                edited = looped(video, scratch / f"{name}_looped.mp4", EDITED_S)
                cases.append(Case(edited, is_tuned_on, [("ride, looped", 0, END)]))
    return cases


def world_cases() -> list[Case]:
    with (footage() / "world/index.csv").open(encoding="utf-8", newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["file"])
    cases, counts = [], Counter()
    for row in rows:
        counts[row["motion"]] += 1
        kind = f"world: {MOTIONS.get(row['motion'], 'drone, boat or cable car')}"
        cases.append(Case(footage() / "world" / row["file"], counts[row["motion"]] % 2 == 1, [(kind, 0, END)]))
    return cases


def screened_spans(cases: list[Case], out: Path, *options: object) -> dict[str, list[dict]]:
    """By file name. An edited ride would be dropped as a duplicate of its original, so each kind has a dataset."""
    batches = defaultdict(list)
    for case in cases:
        batches[next((kind for kind, _, _ in case.stretches if kind.startswith("ride")), "")].append(case.video)
    spans = defaultdict(list)
    for index, videos in enumerate(batches.values()):
        wildnav("build", *videos, "--out", out / str(index), *options)
        for span in pq.read_table(
            out / f"{index}/spans", columns=["source", "start_s", "end_s", "verdict"]
        ).to_pylist():
            spans[Path(span["source"]).name].append(span)
    return spans


def seconds_by_verdict(spans: list[dict], start_s: float, end_s: float) -> Counter:
    seconds = Counter()
    for span in spans:
        seconds[span["verdict"]] += max(min(span["end_s"], end_s) - max(span["start_s"], start_s), 0)
    return +seconds


def report(cases: list[Case], spans: dict[str, dict[str, list[dict]]]) -> None:
    totals, faults = defaultdict(lambda: defaultdict(Counter)), []
    for case in cases:
        for kind, start_s, end_s in case.stretches:
            for screen in SCREENS:
                seconds = seconds_by_verdict(spans[screen][case.video.name], start_s, end_s)
                totals[HALVES[case.is_tuned_on], kind][screen] += seconds
                wrong = [f"{v} {s:.1f}" for v, s in seconds.items() if (v in PASSING) != kind.endswith(WALK)]
                if wrong and not SCREENS[screen]:
                    faults.append(f"| {HALVES[case.is_tuned_on]} | {case.video.stem} | {kind} | {', '.join(wrong)} |")
    header = " | ".join(f"Passed, {screen} | Kept | Called stairs" for screen in SCREENS)
    print(f"| Half | Kind | Seconds | {header} |\n{'|---' * (3 + 3 * len(SCREENS))}|")
    for (half, kind), by_screen in sorted(totals.items()):
        cells = []
        for seconds in by_screen.values():
            passed = sum(seconds[verdict] for verdict in PASSING)
            cells += [
                f"{passed:.1f} ({passed / seconds.total():.1%})",
                f"{seconds['kept']:.1f}",
                f"{seconds['stairs']:.1f}",
            ]
        print(f"| {half} | {kind} | {seconds.total():.0f} | {' | '.join(cells)} |")
    print(
        f"\n| Half | Clip | Kind | Seconds lost or leaked with the scene model |\n{'|---' * 4}|",
        *sorted(faults),
        sep="\n",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="keeps the stages' results for another run")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        shared = "--cache", args.cache or scratch / "cache", *(("--workers", args.workers) if args.workers else ())
        found = [*listed_cases(scratch), *world_cases()]
        results = {
            screen: screened_spans(found, scratch / f"data{index}", *shared, *options)
            for index, (screen, options) in enumerate(SCREENS.items())
        }
        report(found, results)
