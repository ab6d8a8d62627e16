"""Rewords the commands' messages for a form, which has fields where a command has options."""

import re
from collections.abc import Collection
from dataclasses import fields

from wildnav_flows.options import Installation

SERVE_OPTIONS = {field.name.replace("_", "-") for field in fields(Installation)} - {"teacher"}
FIELDS = {
    "city": '"city"',
    "platform": '"Platform"',
    "fov": '"Field of view"',
    "camera-height": '"Camera height"',
    "image-rate": '"Image rate"',
    "split": '"Split"',
    "profile": '"Profile"',
    "goal": '"Goal"',
    "detect": '"Heads" set to blurred',
    "blur-faces": '"Heads" set to blurred',
    "keep-faces": '"Heads" set to kept',
    "no-detect": '"Heads" set to kept, and no objects detected',
    "teacher": '"use_teacher"',
    "teacher-model": 'teacher.model in the "config" file',
    "max-height": 'video.download_height_px in the "config" file',
    "config": 'the "config" file',
    "reprocess": '"reprocess"',
    "dry-run": '"dry_run"',
    "recipe": '"recipe"',
    "init": '"init"',
    "episodes": '"episodes"',
    "steps": '"Steps"',
    "hours": '"Hours"',
    "seed": '"Seed"',
    "gpus": '"GPUs"',
}
"""The words for each option."""
GROUPS = {
    **dict.fromkeys(["city", "platform", "fov", "camera-height", "image-rate", "split"], "videos"),
    **dict.fromkeys(["profile", "goal", "detect", "blur-faces", "keep-faces", "no-detect"], "settings"),
}
"""A form without the group sends its user to build-city, which has both."""
OUTPUTS = ("out", "run", "dataset")
"""--out is the first of these that a form has."""
PHRASES = {
    r"Add --reprocess": "Turn on --reprocess",
    r"Give its server as --teacher URL": "Turn on --teacher",
    r"correct --teacher": "correct the address that `wildnav-flows serve` was given",
    r"`--no-detect --keep-faces`": "--no-detect",
    r"Use --detect, or accept with --keep-faces": 'Choose "Heads"',
    r" \(--(keep-faces|no-detect)\)": "",
    r"with --init (?=\S+ to start from)": "with --init set to ",
    r"episodes\.goal from": "--goal from",
    r"perceive\.keep_faces from False to True": '"Heads" from blurred to kept',
    r"perceive\.keep_faces from True to False": '"Heads" from kept to blurred',
    r"`wildnav build --out DATASET --goal (\w+) --reprocess`": r'The reprocess form, with "Goal" set to \1,',
    r"`wildnav build --out DATASET`": "The reprocess form",
    r"`wildnav build VIDEO --out DATASET --split (\w+)`": r'the build-city form, with "Split" set to \1',
    r"`wildnav build` (and `wildnav import` make|makes) one": "The build-city form makes one",
    r"`wildnav-model train` makes": "The train form makes",
    r"--resume completes it": "completes it",
    r"with --resume": "with the train form",
    r"Repeat its first command": "Repeat its first values",
}
"""Where naming the field would not make a sentence."""
_VALUE = r"cpu|paper|far|walk|robot|drive|train|val|test|mine|tail_test|\d+"
# A command in backticks is meant for a terminal, and a file's name may hold dashes.
_OPTION = re.compile(rf"`[^`]*`|(?<![^\s(])--([a-z-]+)(?: ({_VALUE})| URL)?(?=[.,;:)]*(?:\s|$))")


def for_form(message: str, parameters: Collection[str]) -> str:
    """`parameters` are the names of the form's fields."""

    def reword(found: re.Match[str]) -> str:
        option, value = found.groups()
        if option in SERVE_OPTIONS:
            return f"`wildnav-flows serve {found[0]}`"
        if option == "out":
            return next(f'"{name}"' for name in OUTPUTS if name in parameters)
        if option not in FIELDS:
            return found[0]
        words = FIELDS[option] + (f" set to {value}" if value else "")
        is_elsewhere = option in GROUPS and GROUPS[option] not in parameters
        return f"{words} (in the build-city form)" if is_elsewhere else words

    for phrase, words in PHRASES.items():
        message = re.sub(phrase, words, message)
    return _OPTION.sub(reword, message)
