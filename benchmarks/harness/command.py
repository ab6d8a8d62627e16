"""Runs the installed command on real footage."""

import csv
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path


def footage() -> Path:
    if not os.environ.get("WILDNAV_FOOTAGE"):
        sys.exit("Set WILDNAV_FOOTAGE to a folder of real video; docs/benchmarks.md says what it holds.")
    return Path(os.environ["WILDNAV_FOOTAGE"])


def clips(folder: str) -> dict[Path, dict[str, str]]:
    """The rows of the footage's index.csv for one of its folders."""
    with (footage() / "index.csv").open(encoding="utf-8", newline="") as file:
        return {footage() / row["file"]: row for row in csv.DictReader(file) if row["file"].startswith(f"{folder}/")}


def command(*arguments: object, program: str = "wildnav") -> list[str]:
    return [shutil.which(program, path=sysconfig.get_path("scripts")), *map(str, arguments)]


def children_cpu_s() -> float:
    """Windows does not report this."""
    return os.times().children_user + os.times().children_system


def wildnav(*arguments: object, program: str = "wildnav") -> float:
    """Returns the CPU seconds of the command and its workers."""
    before = children_cpu_s()
    result = subprocess.run(command(*arguments, program=program), capture_output=True, encoding="utf-8")
    if result.returncode:
        sys.exit(result.stdout + result.stderr)
    return children_cpu_s() - before


def wildnav_model(*arguments: object) -> float:
    return wildnav(*arguments, program="wildnav-model")
