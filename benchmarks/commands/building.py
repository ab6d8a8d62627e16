"""demo, build, track, verify and remove. Videos are rendered, since a clip that is repeated counts as duplicate."""

from benchmarks.commands.case import case
from benchmarks.harness.command import command, footage
from benchmarks.harness.corpus import make_corpus
from benchmarks.harness.editing import looped
from wildnav_sim.encode import write_video
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

NO_DETECTOR = "--no-detect", "--keep-faces"
SMALL = {"width": 384, "height": 216, "fps": 10}


def render(video, seed, seconds, **spec):
    walk = Walk.generate(WalkSpec(seed, seconds, **spec))
    video.parent.mkdir(exist_ok=True)
    write_video(video, walk.frames(), walk.spec.fps)
    return video


def build(folder, *arguments):
    return command("build", *arguments, "--out", folder / "data", "--cache", folder / "cache")


@case(60, "s of video", grows=False)
def demo(folder, _):
    yield "`--help`", command("--help")
    yield "`demo`", command("demo", "--out", folder / "demo")


@case(15, "s of 720p30", grows=False)
def real_tour(folder, _):
    yield "`build`, a real tour", build(folder, footage() / "posed/night_rain_alley.mp4")


@case(10, "s of 4K60", grows=False)
def phone(folder, seconds):
    video = looped(footage() / "formats/android_portrait_4k60.mp4", folder / "phone.mp4", seconds)
    yield "`build`, a phone's clip repeated", build(folder, video)


@case(12, "s of 720p30")
def with_detector(folder, seconds):
    yield "`build`", build(folder, render(folder / "walk.mp4", 1, seconds, width=1280, height=720))


@case(20, "s at 384 px")
def long_video(folder, seconds):
    video = render(folder / "walk.mp4", 1, seconds, **SMALL)
    yield "`build --no-detect`, one video", build(folder, video, *NO_DETECTOR)
    yield "`build` again, with nothing to do", build(folder, video)
    poses, cache = folder / "poses.csv", folder / "other cache"
    yield "`track --no-detect`", command("track", video, "--out", poses, "--cache", cache, "--no-detect")


@case(3, "videos of 12 s")
def short_videos(folder, count):
    for seed in range(count):
        render(folder / f"videos/{seed}.mp4", seed, 12, **SMALL)
    yield "`build --no-detect`, short videos", build(folder, folder / "videos", *NO_DETECTOR)
    yield "`build` again, with nothing to do", build(folder, folder / "videos")


@case(6_000, "episodes")
def many_episodes(folder, episodes):
    dataset, _ = make_corpus(folder, episodes, planted=False)
    yield "`verify`", command("verify", dataset)


@case(100, "videos")
def many_videos(folder, count):
    dataset, _ = make_corpus(folder, 10 * count, planted=False, most_per_video=10)
    yield "`build`, relabelling", build(folder)
    yield "`build` again, with nothing to do", build(folder)
    yield "`verify`", command("verify", dataset)
    yield "`remove`", command("remove", dataset, "walk-0.mp4", "--cache", folder / "cache")
