"""wildnav simulate."""

from pathlib import Path

from wildnav_data.cli.terminal import progress_bars, say


def run_simulate(out: Path, minutes: float, seed: int) -> int:
    manifest = render(out, minutes, seed)
    say(f"Rendered {minutes:g} min with true poses. Give `wildnav build` this manifest: {manifest}")
    return 0


def render(folder: Path, minutes: float, seed: int) -> Path:
    from wildnav_data.simulate.export import write_walks

    with progress_bars() as bars:
        task = bars.add_task("Rendering", total=minutes * 60)
        return write_walks(folder, minutes, seed, lambda seconds: bars.advance(task, seconds))
