"""wildnav predict."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

from wildnav_data.builder.options import BuildOptions
from wildnav_data.cli.one_video import local_out, one_source, opened, run_stages, settings_of
from wildnav_data.cli.terminal import bar, progress_bars, say
from wildnav_data.predict.frames import resampled_frames
from wildnav_data.predict.plans import plan_each_second
from wildnav_data.predict.video import check_out, write_plans
from wildnav_data.screen.spans import Reason
from wildnav_data.stages.anonymize import Anonymize
from wildnav_data.stages.screen import Screen
from wildnav_data.video.sources import Source
from wildnav_format.errors import UsageError
from wildnav_sim.policy_client import PolicyClient

SMOOTH_FPS = 10


def run_predict(policy_url: str, given: BuildOptions, goal_at_m: tuple[float, float] | None, fps: int | None) -> int:
    with PolicyClient(policy_url) as client:
        source, perceive = one_source(given, "predict"), settings_of(given).perceive
        keeps_faces = perceive.keep_faces
        if not (perceive.detect or keeps_faces):
            raise UsageError("Without the detector, heads cannot be blurred. Add --keep-faces, or drop --no-detect.")
        out = local_out(given.out or _default_name(source), "predict")
        if isinstance(source.path, Path) and source.path.exists() and out.exists() and out.samefile(source.path):
            raise UsageError(f"{out} is the video itself. Give another --out.")
        check_out(out)
        learnt_goal = client.check_listening().goal
        settings = settings_of(replace(given, goal=given.goal or learnt_goal))
        # Each further picture is one more run of the detector, and one more chance that it misses a head.
        fps = fps or (SMOOTH_FPS if keeps_faces else 1)

        with opened(given, source, settings) as footage:
            footage = run_stages(given, footage, Screen, Anonymize)
            seconds, pictures = plan_each_second(client, footage, goal_at_m), resampled_frames(footage, fps)
            with progress_bars() as bars, bar(bars, source.name) as on_progress:
                counts = write_plans(
                    out, seconds, pictures, fps, lambda t: on_progress("planning", t / footage.info.duration_s)
                )
    _print_summary(counts, out, keeps_faces)
    if fps == 1:
        say(f"It has one picture a second, as the policy sees them. --fps {SMOOTH_FPS} makes it smooth.")
    return 0


def _default_name(source: Source) -> str:
    """In the current folder. A web video's name is its address, which no file can be called."""
    return "./" + re.sub(r'[\\:*?"<>|]', "_", PurePosixPath(source.name).stem) + ".plans.mp4"


def _print_summary(counts: Counter[Reason | None], out: Path, keeps_faces: bool) -> None:
    say(f"Planned at {counts[None]} of {counts.total()} seconds.", None if counts[None] else "yellow")
    for reason, seconds in counts.most_common():
        if reason:
            say(f"  {seconds} s without a plan: {reason.meaning}. {reason.advice}".rstrip())
    say(f"The video is {out}")
    if keeps_faces:
        say("Its faces are not blurred.", "yellow")
