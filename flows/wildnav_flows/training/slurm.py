"""Run a command as a Slurm job, and wait for it."""

import hashlib
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from wildnav_flows.processes import Say, check_status, relay, started
from wildnav_format.errors import UsageError

POLL_S = 1


def run_job(batch: Sequence[str], log: Path, name: str, say: Say) -> None:
    """`batch` is sbatch's options, the script and its arguments. The job appends to `log`, on a shared drive."""
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch()
    read_bytes = log.stat().st_size
    # A job whose flow was killed goes on. The next one for that output has its name, and so waits for it.
    job_name = f"wildnav-{hashlib.sha256(bytes(log.resolve())).hexdigest()[:12]}"
    options = [f"--job-name={job_name}", "--dependency=singleton", "--open-mode=append"]
    output = f"--output={str(log.resolve()).replace('%', '%%')}"
    with started(["sbatch", "--parsable", "--wait", *options, output, *batch]) as sbatch:
        try:
            say(f"Slurm job {_job_id(sbatch)} is queued. Its log is {log}.")
            last_words = relay(_growing(log, read_bytes, sbatch), say)
        except BaseException:
            subprocess.run(["scancel", "--me", f"--name={job_name}"], check=False)
            raise
        check_status(name, sbatch.wait(), last_words)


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
