"""The long-tail loop: mine, fine-tune and compare. It needs no Prefect.

Each step leaves files, and is skipped when those are there. Every figure in the table comes from `wildnav-model eval`.
"""

import hashlib
import json
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import msgspec
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from wildnav_data.io.entry import fingerprint
from wildnav_data.io.store import Store
from wildnav_data.longtail.tail import SETS, SUMMARY, Benchmark, Sets, Tail, set_path
from wildnav_flows import markdown, processes
from wildnav_flows.model_command import ModelCommand, is_finished, words
from wildnav_flows.options import Experiment, Installation
from wildnav_flows.processes import Say
from wildnav_format.errors import UsageError
from wildnav_format.folder import LITTER
from wildnav_format.schema import METADATA_KEY
from wildnav_format.snapshot import Snapshot

HEADINGS = ("Method", "Test-all ADE", "Test-all FDE", "Test-hard ADE", "Test-hard FDE", "Meta-action %")
RunStep = Callable[[str, Callable[[Say], None]], object]
"""Calls a named step with somewhere to print: the terminal, or a task run's log."""

METHODS = dict(zip(SETS, ("+Random", "+Hard", "+Hard+Random"), strict=True))
INPUTS, LOCK = "inputs.json", ".lock"
RESULTS = ("predictions", "runs", "tail")


class Scores(msgspec.Struct, frozen=True):
    test_all_ade: float | None
    test_all_fde: float | None
    test_hard_ade: float | None
    test_hard_fde: float | None
    meta_action_accuracy: float | None


class Row(msgspec.Struct, frozen=True):
    method: str
    seeds: list[Scores]

    def cells(self) -> list[str]:
        *errors, accuracy = zip(*map(msgspec.structs.astuple, self.seeds), strict=True)
        return [self.method, *(_spread(values, 1, 3) for values in errors), _spread(accuracy, 100, 1)]


class Ablation(msgspec.Struct, frozen=True):
    benchmark: Benchmark
    sets: Sets
    steps: int
    rows: list[Row]

    @property
    def caption(self) -> str:
        seeds = len(self.rows[-1].seeds)
        spread = f"as mean ± standard deviation over {seeds} seeds" if seeds > 1 else "of one seed"
        return (
            f"Errors are in metres, {spread}. "
            f"Each fine-tune took {self.steps:,} steps on {self.sets.episodes:,} episodes. "
            f"Test-all has {self.benchmark.episodes:,} episodes and Test-hard {self.benchmark.hard:,} "
            f"(benchmark {self.benchmark.version}). Test-hard is where the first row did worst, so any other policy "
            "tends to do better there: compare with +Random."
        )

    def markdown(self) -> str:
        return f"{markdown.table(HEADINGS, (row.cells() for row in self.rows))}\n\n{markdown.text(self.caption)}\n"

    def save(self, folder: Path) -> None:
        (folder / "ablation.md").write_text(self.markdown(), encoding="utf-8")
        (folder / "ablation.json").write_bytes(msgspec.json.format(msgspec.json.encode(self)))


def _read_scores(predictions: Path, benchmark: Benchmark) -> Scores:
    with predictions.open("rb") as file:
        found = json.loads(pq.read_metadata(file).metadata[METADATA_KEY])
    if found["benchmark"] != benchmark.version:
        raise UsageError(f"{predictions} was scored on another benchmark. Delete it, or give another --out.")
    own = {row["name"]: row for row in found["scores"] if (row["role"], row["group"]) == ("policy", "benchmark")}
    everything, hard = own["Test-all"], own.get("Test-hard", {})
    return Scores(
        everything["ade"], everything["fde"], hard.get("ade"), hard.get("fde"), everything["meta_action_accuracy"]
    )


def _spread(values: tuple[float | None, ...], factor: float, decimals: int) -> str:
    """A mean of only the seeds that have a score would flatter."""
    known = [value * factor for value in values if value is not None]
    if len(known) < len(values):
        return "-"
    mean = f"{statistics.mean(known):.{decimals}f}"
    return f"{mean}±{statistics.stdev(known):.{decimals}f}" if len(known) > 1 else mean


def run_experiment(experiment: Experiment, installation: Installation, run_step: RunStep) -> Ablation:
    dataset, base, out = experiment.dataset, experiment.base, experiment.folder
    teacher = installation.teacher_url(experiment.use_teacher)
    model, tail = ModelCommand(installation, experiment.gpus), out / "tail"

    def predict(name: str, run: Path, **options: object) -> Path:
        predictions = out / "predictions" / f"{name}.parquet"
        if not predictions.exists():
            predictions.parent.mkdir(exist_ok=True)
            run_step(f"evaluate {name}", partial(model.evaluate, run, dataset, predictions, options))
        return predictions

    def fine_tune(name: str, episodes: Path, seed: int) -> Path:
        run = out / "runs" / name
        if not is_finished(run):
            options = {"init": base, "episodes": episodes, "steps": experiment.steps, "seed": seed}
            run_step(f"fine-tune {name}", partial(model.train, [dataset], run, options))
        return run

    with locked_folder(out, dataset, base):
        if not (tail / SUMMARY).exists():
            predictions = predict("mining", base, split=["mine", "tail_test"])
            run_step("mine", partial(_mine, dataset, predictions, tail, teacher))
        summary = Tail.open(str(tail)).summary
        if teacher and not summary.teacher:
            raise UsageError(f"The tail in {tail} was mined without a teacher. Give another --out to ask one.")
        if not (summary.benchmark and summary.sets):
            reasons = " ".join(summary.notes.get(topic, "") for topic in ("benchmark", "sets")).strip()
            raise UsageError(f"The tail in {tail} is too small for an ablation. {reasons}")

        rows = [Row(base.name, [_read_scores(predict("base", base, benchmark=tail), summary.benchmark)])]
        for name, method in METHODS.items():
            rows.append(Row(method, []))
            for seed in range(experiment.seeds):
                run_name = f"{name}-steps{experiment.steps}-seed{seed}"
                run = fine_tune(run_name, tail / set_path(name), seed)
                rows[-1].seeds.append(_read_scores(predict(run_name, run, benchmark=tail), summary.benchmark))
        ablation = Ablation(summary.benchmark, summary.sets, experiment.steps, rows)
        ablation.save(out)
    return ablation


def _mine(dataset: str, predictions: Path, tail: Path, teacher: str | None, say: Say) -> None:
    wildnav = [sys.executable, "-c", "from wildnav_data.cli.main import main; main()"]
    options = words({"out": tail, "teacher": teacher})
    processes.run([*wildnav, "mine", *options, "--", dataset, str(predictions)], "wildnav mine", say)


@contextmanager
def locked_folder(out: Path, dataset: str, run: Path) -> Iterator[None]:
    """Ties the folder to one policy and one state of the dataset, since steps are skipped when their files exist."""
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
