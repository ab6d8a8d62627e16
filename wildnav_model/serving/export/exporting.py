"""The whole of `export`."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from wildnav_format.errors import UsageError
from wildnav_model.run import Run
from wildnav_model.terminal import say


def export(folder: Path, out: Path, platform: str | None) -> None:
    run = Run(folder)
    info = run.info()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists and is not an empty folder. Give a new --out.")
    if not info.finished:
        say(f"{folder} has done only {info.steps:,} of its {info.planned_steps:,} steps.")
    if info.settings.policy.kind == "wildnav":
        from wildnav_model.serving.export.merging import write_merged

        if platform:
            raise UsageError("Merged weights suit every platform. Give --platform when you serve them.")
        with _published(out) as staged:
            write_merged(run, Run(staged))
        say(f"Wrote {out}: a run whose backbone holds its adapters. `serve` and `eval` take it like any other.")
    else:
        from wildnav_model.serving.export.graphs import write_graphs

        with _published(out) as staged:
            chosen, miss_m = write_graphs(run, staged, platform)
        say(f"Wrote {out}: ONNX for the platform {chosen}, checked to plan within {1000 * miss_m:.2g} mm of torch.")


@contextlib.contextmanager
def _published(out: Path) -> Iterator[Path]:
    """Where to write. The files come to `out` once they are whole and checked."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    is_there = out.exists()
    # A folder that is there stays, since it may be a mount or someone's working directory.
    with tempfile.TemporaryDirectory(prefix=".export-", dir=out if is_there else out.parent) as scratch:
        staged = Path(scratch, "files")
        staged.mkdir()
        yield staged
        if is_there:
            for path in list(staged.iterdir()):
                path.rename(out / path.name)
        else:
            staged.rename(out)
