"""wildnav simulate."""

from dataclasses import replace
from pathlib import Path

from wildnav_data.cli.terminal import progress_bars, say
from wildnav_data.errors import UsageError
from wildnav_data.pipeline.given import Given
from wildnav_data.platforms import Platform


def run_simulate(out: Path, minutes: float, seed: int, platform: Platform, split: str | None) -> int:
    manifest = render(out, minutes, seed, platform, split)
    say(f"Rendered {minutes:g} min with true poses. Give `wildnav build` this manifest: {manifest}")
    return 0


def render(folder: Path, minutes: float, seed: int, platform: Platform = "walk", split: str | None = None) -> Path:
    from wildnav_data.simulate.export import write_walks

    with progress_bars() as bars:
        task = bars.add_task("Rendering", total=minutes * 60)
        return write_walks(folder, minutes, seed, lambda seconds: bars.advance(task, seconds), platform, split)


def run_into_dataset(given: Given, minutes: float, seed: int) -> int:
    from wildnav_data.cli.exchange import run_import
    from wildnav_data.dataset.layout import Dataset
    from wildnav_data.simulate.recording import rendered_walks
    from wildnav_data.simulate.series import CITY

    walks = rendered_walks(minutes, seed, given.platform or "walk")
    # Every series of one seed starts in the same town.
    first = Dataset.open_or_new(given.out).record(walks[0].video_id)
    if first and given.split not in (None, first.given_split):
        raise UsageError(f"The walks of seed {seed} are already in another split. Give each split its own --seed.")
    return run_import(replace(given, city=CITY), walks)
