"""wildnav simulate."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from wildnav_data.builder.options import BuildOptions
from wildnav_data.cli.build import run_build
from wildnav_data.cli.options import cache_option
from wildnav_data.cli.terminal import progress_bars, say
from wildnav_format.errors import UsageError
from wildnav_format.vocabulary import SPLITS, Platform

if TYPE_CHECKING:
    from wildnav_sim.spec import WalkStyle


@click.command()
@click.option("--out", required=True, metavar="FOLDER", help="Where the videos go, or the dataset.")
@click.option("--minutes", required=True, type=float, metavar="N", help="Of walking in all.")
@click.option("--seed", default=0, type=click.IntRange(0, 2**32), metavar="S", help="The same seed, the same walks.")
@click.option("--platform", default="walk", type=click.Choice(get_args(Platform)), help="What carries the camera.")
@click.option("--split", type=click.Choice(SPLITS), help="Put all these walks in one split. Give each its own seed.")
@click.option("--whims", is_flag=True, help="Add stops, changes of pace and turning back, which have no visible cause.")
@click.option("--recoveries", is_flag=True, help="Veer off and come back, in busy streets: to train for `rollout`.")
@click.option("--dataset", is_flag=True, help="Add the walks to a dataset with their true poses and boxes; no video.")
@click.option("--keep-faces", is_flag=True, default=None, help="With --dataset: leave heads as a robot would see them.")
@click.option("--reprocess", is_flag=True, help="With --dataset: renew the rows that another wildnav made of them.")
@cache_option
@click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="With --dataset (default: one a core).")
def simulate(out: str, minutes: float, seed: int, platform: Platform, dataset: bool, **values: Any) -> int:
    """Render walks with their true poses: as videos and a manifest.csv for build, or straight into a dataset."""
    whims, recoveries = values.pop("whims"), values.pop("recoveries")
    if whims and recoveries:
        raise click.UsageError("Give --whims or --recoveries, not both.")
    style: WalkStyle = "whims" if whims else "recoveries" if recoveries else "steady"
    if dataset:
        return _into_dataset(BuildOptions(sources=(), out=out, platform=platform, **values), minutes, seed, style)
    if values["cache"] or values["workers"] or values["keep_faces"] or values["reprocess"]:
        raise click.UsageError("--keep-faces, --reprocess, --cache and --workers go with --dataset.")
    manifest = render(Path(out), minutes, seed, platform, values["split"], style)
    say(f"Rendered {minutes:g} min with true poses. Give `wildnav build` this manifest: {manifest}")
    return 0


def render(
    folder: Path,
    minutes: float,
    seed: int,
    platform: Platform = "walk",
    split: str | None = None,
    style: "WalkStyle" = "whims",
) -> Path:
    """The defaults are the demo's, whose whims show more kinds of meta-action."""
    from wildnav_sim.export import write_walks

    with progress_bars() as bars:
        task = bars.add_task("Rendering", total=minutes * 60)
        return write_walks(folder, minutes, seed, lambda seconds: bars.advance(task, seconds), platform, split, style)


def _into_dataset(options: BuildOptions, minutes: float, seed: int, style: "WalkStyle") -> int:
    from wildnav_data.dataset.dataset import Dataset
    from wildnav_data.exchange.importing.rendered import rendered_walks
    from wildnav_sim.spec import CITY, WalkStyle

    dataset, platform = Dataset.open_or_new(options.out), options.platform or "walk"
    walks = rendered_walks(minutes, seed, platform, style)
    # Every series of one seed starts in the same town, whatever its style.
    styles = get_args(WalkStyle)[: 2 if platform == "drive" else None]
    firsts = {each: dataset.record(rendered_walks(minutes, seed, platform, each)[0].video_id) for each in styles}
    same = firsts.pop(style)
    would_move = same and options.split not in (None, same.given_split)
    would_part = any(
        other and (options.split is None or options.split != other.given_split) for other in firsts.values()
    )
    if would_move or would_part:
        raise UsageError(f"The towns of seed {seed} could end up in two splits. Give these walks their own --seed.")
    return run_build(replace(options, city=CITY), walks)
