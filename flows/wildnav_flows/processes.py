"""Run a command, pass on what it prints, and leave nothing of it behind."""

import os
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from wildnav_format.errors import UsageError

Say = Callable[[str], object]

GRACE_S = 20
"""From SIGTERM to SIGKILL. Prefect kills a cancelled run after 30 s, and the command must not outlive it."""
LAST_LINES = 5


def run(command: Sequence[str], name: str, say: Say) -> None:
    with started(command) as process:
        assert process.stdout
        last_words = relay(process.stdout, say)
        check_status(name, process.wait(), last_words)


@contextmanager
def started(command: Sequence[str]) -> Iterator["subprocess.Popen[str]"]:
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


def relay(lines: Iterable[str], say: Say) -> str:
    """Returns the last few."""
    last: deque[str] = deque(maxlen=LAST_LINES)
    for line in filter(None, map(str.rstrip, lines)):
        say(line)
        last.append(line)
    return "\n".join(last)


def check_status(name: str, status: int, last_words: str) -> None:
    if status:
        # Our commands end on a line that names the cause. What they printed before it is in the log.
        _, is_named, cause = f"\n{last_words}".rpartition("\nError: ")
        message = cause if is_named else f"{name} ended with status {status}:\n{last_words}"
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
