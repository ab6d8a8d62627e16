"""How the scene tags agree with the index of the world/ clips: python -m benchmarks.scene_tags

A clip's tags are those of its last embedded image. The index labels the longer video that the clip was cut from, and
is wrong for some. The prompts and thresholds were chosen on the first half of the clips, so quote the second.
"""

import csv
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.harness.command import footage
from benchmarks.screening import HALVES, world_cases
from wildnav_data.perceive.scene import SCENE_STRIDE_S
from wildnav_data.perceive.scene_model import SceneModel
from wildnav_data.perceive.scene_tags import steady_tags
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.pipeline.cache import models_folder
from wildnav_data.video.decode import decode
from wildnav_data.video.probe import probe
from wildnav_format.scene_tags import SceneTags

CLIP_S, WIDTH_PX = 5, 640
COMPARISONS = [
    ("time_of_day", "time_of_day", {"night": ["night"], "midday": ["day"]}),
    ("time_of_day", "time_of_day", {"morning": ["day"], "afternoon": ["day"], "evening": ["dusk"], "dawn": ["dusk"]}),
    ("weather", "weather", {"clear": ["clear"], "cloudy": ["overcast"], "rainy": ["rain"], "foggy": ["fog"]}),
    (
        "place",
        "scene",
        {
            "urban street": ["street", "alley"],
            "market or plaza": ["market", "square"],
            "park or recreation": ["park"],
            "water body": ["waterfront"],
        },
    ),
]
"""A tag, a column of the index, and the values that agree with each of its labels. It has none for the surface."""


def clip_tags(model: SceneModel, video: Path) -> SceneTags:
    frames = list(enumerate(decode(video, probe(video), 0, CLIP_S, 1)))[::SCENE_STRIDE_S]
    tags = steady_tags({t: model.describe(frame.rgb(WIDTH_PX)) for t, frame in frames})
    return tags[max(tags)]


def main() -> None:
    settings = PerceiveSettings()
    model = SceneModel(settings.scene_model, settings.precision, models_folder())
    with (footage() / "world/index.csv").open(encoding="utf-8", newline="") as file:
        rows = {row["file"]: row for row in csv.DictReader(file)}
    counts, misses = defaultdict(Counter), []
    for case in world_cases():
        tags, half = clip_tags(model, case.video), HALVES[case.is_tuned_on]
        for tag, column, agreeing in COMPARISONS:
            value, label = getattr(tags, tag), rows[case.video.name][column]
            if label in agreeing:
                outcome = "null" if value is None else "agree" if value in agreeing[label] else "differ"
                counts[tag, ", ".join(agreeing), half][outcome] += 1
                if outcome == "differ" or (outcome == "null" and tag == "time_of_day"):
                    misses.append(f"| {tag} | {half} | {case.video.stem} | {label} | {value or 'null'} |")
    print("| Tag | The index says | Half | Clips | Agree | Null | Differ |\n" + "|---" * 7 + "|")
    for key, own in sorted(counts.items()):
        print(f"| {' | '.join(key)} | {own.total()} | {own['agree']} | {own['null']} | {own['differ']} |")
    print("\n| Tag | Half | Clip | Index | Ours |\n" + "|---" * 5 + "|", *sorted(misses), sep="\n")


if __name__ == "__main__":
    main()
