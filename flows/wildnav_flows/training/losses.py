"""A run's losses, from its TensorBoard events."""

import statistics
from pathlib import Path

EVENTS_FOLDER = "tensorboard"
LOSS_ROWS = 10


def loss_rows(run: Path) -> list[tuple[str, str, str]]:
    """For each stretch of steps: its range, its mean loss, and its last validation error."""
    from tensorboard.backend.event_processing.event_accumulator import SCALARS, EventAccumulator

    if not (run / EVENTS_FOLDER).is_dir():
        return []
    events = EventAccumulator(str((run / EVENTS_FOLDER).absolute()), {SCALARS: 0}).Reload()
    losses, errors = (
        {point.step: point.value for point in events.Scalars(tag)} if tag in events.Tags()[SCALARS] else {}
        for tag in ("train/loss", "val/ade_m")
    )
    steps, rows, first = sorted(losses), [], 1
    for row in range(LOSS_ROWS):
        if own := steps[len(steps) * row // LOSS_ROWS : len(steps) * (row + 1) // LOSS_ROWS]:
            validated = [f"{errors[step]:.3f} m" for step in own if step in errors]
            stretch = f"{first:,} to {own[-1]:,}" if first < own[-1] else f"{first:,}"
            rows.append((stretch, f"{statistics.fmean(losses[step] for step in own):.3f}", ["-", *validated][-1]))
            first = own[-1] + 1
    return rows
