"""wildnav simulate."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

from wildnav_data.builder.options import BuildOptions
from wildnav_data.cli.terminal import progress_bars, say
from wildnav_format.errors import UsageError
from wildnav_format.platforms import Platform
from wildnav_sim.spec import CITY, WalkStyle


def run_simulate(out: Path, minutes: float, seed: int, platform: Platform, split: str | None, style: WalkStyle) -> int:
    manifest = render(out, minutes, seed, platform, split, style)
    say(f"Rendered {minutes:g} min with true poses. Give `wildnav build` this manifest: {manifest}")
    return 0


def render(
    folder: Path,
    minutes: float,
    seed: int,
    platform: Platform = "walk",
    split: str | None = None,
    style: WalkStyle = "whims",
) -> Path:
    """The defaults are the demo's, whose whims show more kinds of meta-action."""
    from wildnav_sim.export import write_walks

    with progress_bars() as bars:
        task = bars.add_task("Rendering", total=minutes * 60)
        return write_walks(folder, minutes, seed, lambda seconds: bars.advance(task, seconds), platform, split, style)


def run_into_dataset(given: BuildOptions, minutes: float, seed: int, style: WalkStyle) -> int:
    from wildnav_data.cli.build import run_build
    from wildnav_data.dataset.dataset import Dataset
    from wildnav_data.exchange.importing.rendered import rendered_walks

    dataset, platform = Dataset.open_or_new(given.out), given.platform or "walk"
    walks = rendered_walks(minutes, seed, platform, style)
    # Every series of one seed starts in the same town, whatever its style.
    styles = get_args(WalkStyle)[: 2 if platform == "drive" else None]
    firsts = {each: dataset.record(rendered_walks(minutes, seed, platform, each)[0].video_id) for each in styles}
    same = firsts.pop(style)
    would_move = same and given.split not in (None, same.given_split)
    would_part = any(other and (given.split is None or given.split != other.given_split) for other in firsts.values())
    if would_move or would_part:
        raise UsageError(f"The towns of seed {seed} could end up in two splits. Give these walks their own --seed.")
    return run_build(replace(given, city=CITY), walks)
