"""Runs the installed command as a user does."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

QUICK = ("--no-detect", "--keep-faces")


def wildnav(*arguments, status=0, fault=None, env=None, cwd=None, timeout_s=500):
    """Returns all that it printed. Its output ends only when every worker has, so an orphan is a time-out."""
    environment = os.environ | {"PYTHONUTF8": "1"} | (env or {})
    if fault:
        paths = filter(None, [str(Path(__file__).with_name("faults")), environment.get("PYTHONPATH")])
        environment |= {"FAULT": json.dumps(fault), "PYTHONPATH": os.pathsep.join(paths)}
    result = subprocess.run(
        [shutil.which("wildnav", path=sysconfig.get_path("scripts")), *map(str, arguments)],
        env=environment,
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=timeout_s,
        start_new_session=True,
    )
    assert result.returncode == status, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    return result.stdout


def snapshot(folder):
    """Tells whether any file was written, even with the bytes that it had."""
    return {
        path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock"
    }


def table(rows_by_file, name):
    return [row for path, rows in sorted(rows_by_file.items()) if path.startswith(name) for row in rows]
