"""The teacher's part in a build: what it would cost and what it did."""

from collections import Counter
from typing import TYPE_CHECKING

from wildnav_data.builder.plan import Plan
from wildnav_data.builder.teacher import estimate
from wildnav_data.cli.terminal import count, say, waiting
from wildnav_format.schema import FIRST_ATTEMPT, RETRY, VideoRecord

if TYPE_CHECKING:
    from wildnav_data.teacher.client import Usage


def print_estimate(plan: Plan) -> None:
    with waiting("Estimating the teacher's work"):
        work, settings = estimate(plan.jobs), plan.settings.teacher
    if not work.rationales + work.windows:
        say("Would ask the teacher nothing.")
        return
    windows = f" and the screening of {count(work.windows, 'window')}" if work.windows else ""
    bound = "at most " if any(job.footage for job in plan.jobs) else ""
    say(
        f"Would ask {settings.model} for {bound}{count(work.rationales, 'rationale')} (one in {settings.stride_s} s)"
        f"{windows}: about {work.input_tokens:,} tokens in, and up to {settings.max_tokens:,} out for each. "
        f"Retries can make that {settings.attempts} times as much."
    )


def print_work(plan: Plan, records: list[VideoRecord], usage: "Usage | None") -> None:
    outcomes: Counter[str] = Counter()
    for record in records:
        outcomes.update({outcome.name: outcome.episodes for outcome in record.teacher_outcomes})
    if asked := outcomes.total():
        first, retried = outcomes.pop(FIRST_ATTEMPT, 0), outcomes.pop(RETRY, 0)
        causes = ", ".join(f"{name} {number:,}" for name, number in outcomes.most_common())
        say(
            f"Teacher: {first + retried:,} of {count(asked, 'rationale')} accepted ({(first + retried) / asked:.0%}), "
            f"{first:,} at the first attempt ({first / asked:.0%}); {outcomes.total():,} rejected"
            + (f" ({causes})" if causes else "")
        )
        if not plan.settings.perceive.detect:
            say("Without the detector, the hindsight check knows of no objects (--no-detect).", "yellow")
    if usage and usage.replies:
        say(
            f"Teacher, this run: {count(usage.replies, 'answer')} in {usage.busy_s:,.1f} s, "
            f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out"
        )
    else:
        say("Teacher, this run: no answers were paid for")
