"""The text and images of the artifacts."""

import base64
import io
import re

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from wildnav_flows import markdown
from wildnav_flows.cli import serve
from wildnav_flows.factory.summary import MAX_PREVIEWS, preview_section, timing_section
from wildnav_flows.wording import for_form

from tests.dataset.made import ID, OTHER_ID, new_dataset, walk
from tests.s3_server import s3, s3_server  # noqa: F401
from wildnav_data.builder.build import Outcome
from wildnav_data.cli.main import commands as wildnav
from wildnav_data.cli.terminal import Line, Table
from wildnav_data.pipeline.worker import Timing
from wildnav_model.cli import commands as wildnav_model

BUILD, SWEEP, TRAIN = ["dataset", "videos", "settings"], ["inbox", "dataset"], ["datasets", "run"]


@pytest.mark.parametrize(
    ("message", "form", "reworded"),
    [
        ("Add --reprocess to do so.", BUILD, 'Turn on "reprocess" to do so.'),
        ("Give it with --camera-height, or", BUILD, 'Give it with "Camera height", or'),
        ("pass --platform drive.", SWEEP, 'pass "Platform" set to drive (in the build-city form).'),
        ("Give another --cache or --out.", BUILD, 'Give another `wildnav-flows serve --cache` or "dataset".'),
        ("Give a new --out.", TRAIN, 'Give a new "run".'),
        ("Give another --out.", ["dataset", "run", "out"], 'Give another "out".'),
        ("`wildnav build --out DATASET` relabels them.", TRAIN, "The reprocess form relabels them."),
    ],
)
def test_an_option_becomes_its_field(message, form, reworded):
    assert for_form(message, form) == reworded


@pytest.mark.parametrize("text", ["--city.mp4 is empty", "in a--split/--goal", "Run `ray start --head --config x`."])
def test_names_and_other_commands_stay_as_they_are(text):
    assert for_form(text, BUILD) == text


@pytest.mark.parametrize("command", [wildnav.commands["build"], wildnav_model.commands["train"]], ids=str)
def test_every_option_that_a_message_can_ask_for_is_a_field_or_an_option_of_serve(command):
    served = {f"`wildnav-flows serve {name}`" for option in serve.params for name in option.opts}
    names = {name for option in command.params for name in (*option.opts, *option.secondary_opts) if "--" in name}
    # Flows always resume, and no message asks for more retries.
    for name in names - {"--resume", "--teacher-retries", "--help"}:
        assert "--" not in (words := for_form(name, BUILD)) or words in served


@pytest.mark.parametrize(
    "name", ["# a", "- a", "1. a", "2) a", "> a", "---", "<b>a</b> &amp;", "![a](b)", "```", "a|b\\|c", "*路* ~~a~~"]
)
def test_what_a_command_prints_stays_text(name):
    parts = markdown.from_blocks([Table(["Video", "Kept"], [[name, "100%"]]), Line(), Line(name, "yellow")])
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse("\n\n".join(parts))
    texts = [(child.type, child.content) for token in tokens for child in token.children or ()]
    assert texts == [("text", words) for words in ("Video", "Kept", name, "100%", name)]


def test_the_time_is_shown_by_stage_with_gpu_time_only_where_there_is_any():
    timings = {"probe": Timing(4, 1, 30), "detect": Timing(8, 0, 90, 45)}
    _, table, total = timing_section(Outcome(timings=timings, wall_s=70))
    assert table.splitlines()[2:] == [
        "| detect | 8 | 0 | 0:01:30 | 75% | 45.0 s |",
        "| probe | 4 | 1 | 30.0 s | 25% | - |",
    ]
    assert re.findall(r"0:\d+:\d+", total) == ["0:01:10", "0:02:00"]
    assert "GPU" not in str(timing_section(Outcome(timings={"probe": timings["probe"]})))
    assert timing_section(Outcome()) == []


def previews(location, *video_ids):
    """Each image's pixels, with its video's name and its time."""
    cells = re.findall(r"base64,(\S+)\) (\S+) at (\d+) s", "".join(preview_section(str(location), video_ids)))
    return [(np.array(Image.open(io.BytesIO(base64.b64decode(jpeg))), int), name, int(t)) for jpeg, name, t in cells]


@pytest.mark.parametrize("store", ["tmp_path", pytest.param("s3", marks=pytest.mark.slow)])
def test_previews_are_of_this_runs_episodes_with_their_paths(request, store):
    location = f"{request.getfixturevalue(store)}/data"
    for video_id, name in (ID, "older.mp4"), (OTHER_ID, "new.mp4"):
        walk(video_id, name).publish(new_dataset(location))
    shown = previews(location, OTHER_ID)
    assert [name for _, name, _ in shown] == ["new.mp4"] * MAX_PREVIEWS
    for pixels, _, t in shown:
        assert abs(np.median(pixels) - t) <= 3  # a made-up frame's shade is its time
        assert (pixels[..., 1] - pixels[..., 0]).max() > 20
    assert {name for _, name, _ in previews(location, ID, OTHER_ID)} == {"older.mp4", "new.mp4"}


def test_no_preview_shows_unblurred_heads_even_once_the_dataset_blurs_them(tmp_path):
    walk(ID, "bare.mp4").publish(new_dataset(tmp_path), {"perceive": {"keep_faces": True}})
    assert preview_section(str(tmp_path), [ID])[1:] == ["No images are shown, since their heads are not blurred."]
    walk(OTHER_ID, "blurred.mp4").publish(new_dataset(tmp_path))
    assert {name for _, name, _ in previews(tmp_path, ID, OTHER_ID)} == {"blurred.mp4"}


def test_a_file_that_cannot_be_read_costs_only_the_previews(tmp_path):
    walk().publish(new_dataset(tmp_path))
    next(tmp_path.glob("frames/*.parquet")).unlink()
    assert preview_section(str(tmp_path), [ID])[1].startswith("No images are shown: ")
