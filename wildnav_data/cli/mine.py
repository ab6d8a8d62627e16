"""wildnav mine, and the summary that it prints."""

import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from wildnav_data.cli.options import cache_option, teacher_options
from wildnav_data.cli.terminal import Line, Table, bar, count, progress_bars, say, show
from wildnav_format.errors import UsageError

if TYPE_CHECKING:
    from wildnav_data.longtail.tail import Summary, Tail

MAX_ROWS = 5
MAX_CLUSTERS = 10


@click.command()
@click.argument("dataset")
@click.argument("predictions")
@click.option("--out", required=True, metavar="TAIL", help="A new folder, or one mined before, whose benchmark stays.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="S", help="For the sets and the map.")
@click.option("--clusters/--no-clusters", default=True, help="Cluster the hard set (default), which is the slow part.")
@teacher_options
@cache_option
def mine(
    dataset: str,
    predictions: str,
    out: str,
    seed: int,
    clusters: bool,
    cache: str | None,
    teacher: str | None,
    teacher_model: str | None,
    teacher_requests: int,
    teacher_timeout_s: float,
    teacher_retries: int,
) -> int:
    """Find the rare episodes, the hard ones, and why a policy fails on them.

    PREDICTIONS comes from `wildnav-model eval POLICY DATASET --split mine --split tail_test`. TAIL also gets a frozen
    benchmark and three sets for fine-tuning. With --teacher, its model reviews each hard episode.
    """
    from wildnav_data.longtail import mining
    from wildnav_data.longtail.tail import Tail
    from wildnav_data.teacher.server import Server

    if teacher is None and teacher_model is not None:
        raise UsageError("--teacher-model needs its server. Give that as --teacher URL.")
    limits = teacher_requests, teacher_timeout_s, teacher_retries
    reviewer = None if teacher is None else mining.Teacher(Server.at(teacher, *limits), teacher_model, cache)
    options = mining.MiningOptions(dataset, predictions, out, seed, clusters, reviewer)
    with progress_bars() as bars, bar(bars, "Mining") as on_progress:
        mining.mine(options, on_progress)
    tail = Tail.open(out)
    _print_tails(tail.summary)
    _print_rare(tail)
    _print_risk(tail)
    _print_causes(tail.summary)
    _print_clusters(tail)
    _print_collect(tail)
    _print_products(tail.summary, dataset, out)
    return 0


def _print_tails(summary: "Summary") -> None:
    from wildnav_data.longtail.ranking import HARD_PERCENT, RARE_PERCENT

    splits = ", ".join(f"{split} {episodes:,}" for split, episodes in summary.splits.items())
    say(f"{summary.policy} on {count(summary.episodes, 'episode')} ({splits})", "bold")
    say(f"Its path is off by {summary.ade:.3f} m on average (ADE), and by {summary.fde:.3f} m at its end (FDE).")
    lines = {"ADE": summary.hard_ade_from, "FDE": summary.hard_fde_from}
    worst = " or ".join(
        name + (f" (from {threshold_m:.2f} m)" if threshold_m else "") for name, threshold_m in lines.items()
    )
    rare, both = summary.scene_rare or 0, summary.scene_rare_and_hard or 0
    say(f"Rare scenes: {rare:,}, the top {RARE_PERCENT}% by how unusual their look, conditions and motion are.")
    say(
        f"Hard: {summary.hard:,}, the worst {HARD_PERCENT}% by {worst}. "
        f"Overlapping ones merge into {count(summary.events, 'event')}."
    )
    if summary.hard and rare:
        say(
            f"{both / summary.hard:.0%} of the hard are rare (chance: {rare / summary.episodes:.0%}), "
            f"and {both / rare:.0%} of the rare are hard:"
        )
        say(f"  {both:,} rare and hard, where more footage should help")
        say(f"  {summary.hard - both:,} common but hard, where the policy or its inputs fall short")
        say(f"  {rare - both:,} rare but not hard")
    say(f"Rare by the paper's score, which grows with clutter: {summary.rare:,} ({summary.rare_and_hard:,} hard).")
    say(
        f"Suspect labels: {summary.suspect:,}, of which {summary.suspect_hard:,} are hard and not blamed on the policy."
    )


def _print_rare(tail: "Tail") -> None:
    _print_table(
        "The rarest scenes",
        ["Rare for", "Episodes", "Videos", "The rarest"],
        (
            [row["name"], f"{row['episodes']:,}", f"{row['videos']:,}", row["example_id"]]
            for row in tail.rare_scenes()[:MAX_ROWS]
        ),
    )


def _print_risk(tail: "Tail") -> None:
    _print_table(
        "Where the mean error comes from",
        ["Action, nearest object", "Of episodes", "ADE", "Of all error"],
        (
            [row["pattern"], f"{row['share']:.1%}", f"{row['ade']:.2f} m", f"{row['risk_share']:.1%}"]
            for row in tail.table("patterns")[:MAX_ROWS].to_pylist()
        ),
    )


def _print_causes(summary: "Summary") -> None:
    if summary.causes:
        judge = f"the teacher, {summary.teacher}" if summary.teacher else "geometric checks alone; --teacher sees more"
        say(f"\nEvents by cause ({judge})", "bold")
        say(", ".join(f"{cause} {events:,}" for cause, events in sorted(summary.causes.items(), key=lambda c: -c[1])))


def _print_clusters(tail: "Tail") -> None:
    enriched = [row for row in tail.table("enrichment").to_pylist() if row["is_enriched"]]
    shown = f", the largest {MAX_CLUSTERS}" if tail.summary.clusters > MAX_CLUSTERS else ""
    _print_table(
        f"Scenes in which it fails ({count(tail.summary.clusters, 'cluster')}{shown})",
        ["Scene", "Events", "How often hard", "Typical causes"],
        (
            [
                f"{row['cluster']}: {row['name']}",
                f"{row['events']:,}",
                f"{row['hard_rate']:.0%}",
                ", ".join(pair["cause"] for pair in enriched if pair["cluster"] == row["cluster"]) or "-",
            ]
            for row in tail.table("clusters")[:MAX_CLUSTERS].to_pylist()
        ),
    )


def _print_collect(tail: "Tail") -> None:
    from wildnav_data.longtail.coverage import TO_FILM, evidence

    conditions = tail.table("coverage").to_pylist()
    _print_table(
        "What to film next",
        ["Condition", "In the dataset, without tail_test", "ADE"],
        (
            [row["condition"], evidence(row), "-" if row["ade"] is None else f"{row['ade']:.2f} m"]
            for row in conditions
            if row["status"] in TO_FILM
        ),
    )
    if unknown := [row["condition"] for row in conditions if row["status"] == "unknown"]:
        say(f"Too few episodes have tags, detections or tracks to judge: {', '.join(unknown)}.")
    _print_table(
        "What to film next, going by the policy's errors",
        ["Action, and object if it matters", "Episodes", "Hard events", "ADE", "Most seen in"],
        (
            [row["pattern"], f"{row['episodes']:,}", f"{row['events']:,}", f"{row['ade']:.2f} m", row["city"]]
            for row in tail.table("collect")[:MAX_ROWS].to_pylist()
        ),
    )


def _print_products(summary: "Summary", dataset: str, out: str) -> None:
    say()
    if benchmark := summary.benchmark:
        say(f"Benchmark {benchmark.version}: Test-all {benchmark.episodes:,} episodes, Test-hard {benchmark.hard:,}")
        say("  Its episodes are held out: nothing else here was learnt from them.")
        say(f"  wildnav-model eval POLICY {shlex.quote(dataset)} --benchmark {shlex.quote(out)} --out scores.parquet")
    if sets := summary.sets:
        say(f"Fine-tuning sets random, hard and hard_random: {count(sets.episodes, 'episode')} each, from {sets.split}")
        listed = shlex.quote(f"{out.rstrip('/')}/sets/hard_random.txt")
        say(f"  wildnav-model train {shlex.quote(dataset)} --init RUN --episodes {listed} --out NEW_RUN")
    for note in summary.notes.values():
        say(f"Note: {note}", "yellow")
    say(f"Wrote {out}", "bold")


def _print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    if rows := list(rows):
        show([Line(f"\n{title}", "bold"), Table(headings, rows)])
