"""Losses and validation, for TensorBoard and the progress bar."""

from collections.abc import Callable

from torch.utils.tensorboard import SummaryWriter

from wildnav_model.run import Run, RunInfo

SMOOTHING = 0.95
MAX_POINTS = 500
"""On a curve. Writing each step of a small network would take longer than the step."""


class Journal:
    """Every rank keeps one, since all take part in validation. The first writes."""

    def __init__(self, run: Run, info: RunInfo, validate: Callable[[], float] | None, writes: bool) -> None:
        # Purging hides what a killed run logged after its checkpoint.
        self._writer = SummaryWriter(run.folder / "tensorboard", purge_step=info.steps + 1) if writes else None
        self._validate = validate
        validations = info.settings.training.validations
        self._validation_steps = {info.planned_steps * (index + 1) // validations for index in range(validations)}
        self._stride = max(info.planned_steps // MAX_POINTS, 1)
        self._loss: float | None = None
        self._ade_m: float | None = None
        self.skipped_steps = 0

    def record(self, step: int, losses: dict[str, float], rate_share: float, is_finite: bool) -> None:
        self.skipped_steps += not is_finite
        values = {"train/rate_share": rate_share, "train/skipped_steps": self.skipped_steps}
        if is_finite:
            values |= {f"train/{name}": value for name, value in losses.items()}
            self._loss = SMOOTHING * (self._loss or losses["loss"]) + (1 - SMOOTHING) * losses["loss"]
        if self._validate and step in self._validation_steps:
            values["val/ade_m"] = self._ade_m = self._validate()
        if self._writer and (step % self._stride == 0 or "val/ade_m" in values):
            for name, value in values.items():
                self._writer.add_scalar(name, value, step)

    def latest(self) -> str:
        parts = [("loss {:.3f}", self._loss), ("validation ADE {:.3f} m", self._ade_m)]
        return ", ".join(form.format(value) for form, value in parts if value is not None)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
