import pytest
from wildnav_flows.cli import serve
from wildnav_flows.wording import for_form

from wildnav_data.cli.main import commands as wildnav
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
