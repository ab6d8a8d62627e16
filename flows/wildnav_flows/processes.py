"""Runs a command here or as a Slurm job, passes on what it prints, and leaves nothing of it behind."""

import hashlib
import os
import re
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from wildnav_format.errors import UsageError

Say = Callable[[str], object]

GRACE_S = 20
"""From SIGTERM to SIGKILL. Prefect kills a cancelled run after 30 s, and the command must not outlive it."""
LAST_LINES = 5
POLL_S = 1


def run(command: Sequence[str], name: str, say: Say) -> None:
    with _started(command) as process:
        assert process.stdout
        last_lines = _relay(process.stdout, say)
        _check_status(name, process.wait(), last_lines)


@contextmanager
def _started(command: Sequence[str]) -> Iterator["subprocess.Popen[str]"]:
    try:
        process = subprocess.Popen(
            command,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise UsageError(f"{command[0]} cannot be run ({error.strerror}). Check --model-command or --slurm.") from None
    with process:
        try:
            yield process
        except BaseException:
            # Even if the command has ended: the ranks of one that crashed may still hold their GPUs.
            _stop(process)
            raise


def _relay(lines: Iterable[str], say: Say) -> str:
    """Returns the last few."""
    last: deque[str] = deque(maxlen=LAST_LINES)
    for line in filter(None, map(str.rstrip, lines)):
        say(line)
        last.append(line)
    return "\n".join(last)


def _check_status(name: str, status: int, last_lines: str) -> None:
    if status:
        # Our commands end on a line that names the cause. What they printed before it is in the log.
        _, is_named, cause = f"\n{last_lines}".rpartition("\nError: ")
        message = cause if is_named else f"{name} ended with status {status}:\n{last_lines}"
        raise (UsageError if status == 2 else ChildProcessError)(message)


def _stop(process: "subprocess.Popen[str]") -> None:
    if os.name == "nt":
        process.terminate()
        return
    # The whole group, since the command may be a wrapper, and has ranks and loaders of its own.
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=GRACE_S)
        os.killpg(process.pid, signal.SIGKILL)


def run_slurm_job(batch: Sequence[str], log: Path, name: str, say: Say) -> None:
    """`batch` is sbatch's options, the script and its arguments. The job appends to `log`, on a shared drive."""
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch()
    read_bytes = log.stat().st_size
    # A job whose flow was killed goes on. The next one for that output has its name, and so waits for it.
    job_name = f"wildnav-{hashlib.sha256(bytes(log.resolve())).hexdigest()[:12]}"
    options = [f"--job-name={job_name}", "--dependency=singleton", "--open-mode=append"]
    output = f"--output={str(log.resolve()).replace('%', '%%')}"
    with _started(["sbatch", "--parsable", "--wait", *options, output, *batch]) as sbatch:
        try:
            say(f"Slurm job {_job_id(sbatch)} is queued. Its log is {log}.")
            last_lines = _relay(_growing(log, read_bytes, sbatch), say)
        except BaseException:
            subprocess.run(["scancel", "--me", f"--name={job_name}"], check=False)
            raise
        _check_status(name, sbatch.wait(), last_lines)


def _job_id(sbatch: "subprocess.Popen[str]") -> str:
    complaints = []
    for line in sbatch.stdout or ():
        if found := re.fullmatch(r"(\d+)(;.*)?\n", line):
            return found[1]
        complaints.append(line.strip())
    raise UsageError(f"Slurm did not take the job ({' '.join(complaints)}). Check --slurm.")


def _growing(log: Path, read_bytes: int, sbatch: "subprocess.Popen[str]") -> Iterator[str]:
    while True:
        has_ended = sbatch.poll() is not None
        # Opened anew each time, which makes NFS look for another machine's writes.
        with log.open("rb") as file:
            file.seek(read_bytes)
            for line in file:
                if has_ended or line.endswith(b"\n"):
                    read_bytes += len(line)
                    yield line.decode(errors="replace")
        if has_ended:
            return
        time.sleep(POLL_S)
