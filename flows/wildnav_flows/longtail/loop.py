"""The steps of the ablation, in order. Each leaves files, and is skipped when those are there."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from wildnav_data.longtail.tail import SETS, SUMMARY, Tail, set_path
from wildnav_flows import processes
from wildnav_flows.installation import Installation
from wildnav_flows.longtail.experiment import Experiment
from wildnav_flows.longtail.folder import claimed
from wildnav_flows.longtail.table import Ablation, Row, read_scores
from wildnav_flows.processes import Say
from wildnav_flows.training.model import ModelCommand, is_finished, words
from wildnav_format.errors import UsageError

RunStep = Callable[[str, Callable[[Say], None]], object]
"""Calls a named step with somewhere to print: the terminal, or a task run's log."""

METHODS = dict(zip(SETS, ("+Random", "+Hard", "+Hard+Random"), strict=True))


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

    with claimed(out, dataset, base):
        if not (tail / SUMMARY).exists():
            predictions = predict("mining", base, split=["mine", "tail_test"])
            run_step("mine", partial(_mine, dataset, predictions, tail, teacher))
        summary = Tail.open(str(tail)).summary
        if teacher and not summary.teacher:
            raise UsageError(f"The tail in {tail} was mined without a teacher. Give another --out to ask one.")
        if not (summary.benchmark and summary.sets):
            reasons = " ".join(summary.notes.get(topic, "") for topic in ("benchmark", "sets")).strip()
            raise UsageError(f"The tail in {tail} is too small for an ablation. {reasons}")

        rows = [Row(base.name, [read_scores(predict("base", base, benchmark=tail), summary.benchmark)])]
        for name, method in METHODS.items():
            rows.append(Row(method, []))
            for seed in range(experiment.seeds):
                run_name = f"{name}-steps{experiment.steps}-seed{seed}"
                run = fine_tune(run_name, tail / set_path(name), seed)
                rows[-1].seeds.append(read_scores(predict(run_name, run, benchmark=tail), summary.benchmark))
        ablation = Ablation(summary.benchmark, summary.sets, experiment.steps, rows)
        ablation.save(out)
    return ablation


def _mine(dataset: str, predictions: Path, tail: Path, teacher: str | None, say: Say) -> None:
    wildnav = [sys.executable, "-c", "from wildnav_data.cli.main import main; main()"]
    options = words({"out": tail, "teacher": teacher})
    processes.run([*wildnav, "mine", *options, "--", dataset, str(predictions)], "wildnav mine", say)
