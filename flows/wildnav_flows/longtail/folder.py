"""The ablation's folder, which belongs to one policy and one state of a dataset."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from wildnav_data.io.entry import fingerprint
from wildnav_data.io.store import Store
from wildnav_flows.training.model import is_finished
from wildnav_format.errors import UsageError
from wildnav_format.folder import LITTER
from wildnav_format.snapshot import Snapshot

INPUTS, LOCK = "inputs.json", ".lock"
RESULTS = ("predictions", "runs", "tail")


@contextmanager
def claimed(out: Path, dataset: str, run: Path) -> Iterator[None]:
    """Steps are skipped when their files exist, so those must never come from other inputs."""
    if not is_finished(run):
        raise UsageError(f"{run} is not a finished run. `wildnav-model train` makes one, and --resume completes it.")
    inputs = {"dataset": fingerprint(Snapshot.open(dataset).identity), "run": fingerprint(_digests(run))}
    store = Store.at(str(out))
    if not store.exists(INPUTS) and (others := sorted(store.sizes().keys() - LITTER - {LOCK, f"{INPUTS}.part"})):
        raise UsageError(f"{out} holds other files ({others[0]}). Give a new or empty folder as --out.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / LOCK, timeout=0).acquire()
    except Timeout:
        raise UsageError(f"Another ablation is running in {out}. Wait for it, or give another --out.") from None
    with lock:
        if any(store.sizes(folder) for folder in RESULTS):
            before = msgspec.json.decode(store.read(INPUTS))
            if changed := [name for name in inputs if before.get(name) != inputs[name]]:
                raise UsageError(
                    f"The {' and the '.join(changed)} changed since {out} was begun. Delete it, or give another --out."
                )
        else:
            store.put(INPUTS, msgspec.json.encode(inputs), via=f"{INPUTS}.part")
        yield


def _digests(run: Path) -> list[str]:
    digests = []
    for path in sorted(run.iterdir()):
        if path.suffix in (".json", ".safetensors"):
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests
