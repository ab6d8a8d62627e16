"""A --config file as people type it."""

import pytest

from wildnav_format import errors as factory_errors
from wildnav_format.errors import UsageError
from wildnav_format.settings_file import read_sections
from wildnav_model.recipes import RECIPES
from wildnav_model.recipes.settings import named_layer, read_layer, resolve_recipe

PLAIN = "policy:\n  width: 120\ntraining:\n  learning_rate: 0.05\n  mirror: false\n"
SPELLINGS = [
    PLAIN,
    "\ufeff---\r\n" + PLAIN.replace("\n", " \r\n\r\n"),
    PLAIN.encode("utf-16"),
    PLAIN.replace("policy", "Policy").replace("width", "WIDTH").replace("false", "No"),
    PLAIN.replace("120", "0120").replace("0.05", "5e-2") + "  steps:\n",
    PLAIN.replace("width: 120", "<<: {width: 120, dropout: 0.5}\n  dropout: 0"),
]
UNREADABLE = [
    (PLAIN + "Training:\n  epochs: 2", "'training' on line 3 and again on line 6"),
    (PLAIN + "  mirror: true", "'mirror' on line 5 and again on line 6"),
    ("training: {epochs: 1,5}", "line 1 has a comma before 5; .*decimal point"),
    (PLAIN.replace("  mirror", "\tmirror"), "line 5.*indent with spaces"),
    ('policy: {backbone: "C:\\Users\\dino"}', "single quotes"),
    ("# São Paulo".encode("cp1252"), "not UTF-8"),
    ("- blind", "sections of settings"),
    pytest.param("#" * 1_000_001, "limit of 1 MB", id="large"),
]
WRONG = [
    (PLAIN.replace("0.05", "0,05"), r"training\.learning_rate is '0,05': .*decimal point"),
    ("training: {steps: 10.000}", r"training\.steps is '10\.000': .*whole number"),
    ("training: {zero_stage: '2'}", "without quotation marks"),
    ("training: {batch_size: yes}", "batch_size is 'yes'"),
    ("training: {checkpoint_minutes: 1:30}", "checkpoint_minutes is '1:30'"),
    (PLAIN.replace("120", ""), r"policy\.width is empty"),
    (PLAIN.replace("width", "widht"), r"policy\.widht is unknown; did you mean policy\.width"),
    ("batch_size: 8", r"did you mean training\.batch_size"),
    ("policy: {mirror: true}", r"did you mean training\.mirror"),
    ("policy: citywalker\nsteps: 1", "policy is 'citywalker'"),
]


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "c.yaml"

    return saved


@pytest.mark.parametrize("text", SPELLINGS)
def test_spellings_agree_and_the_factory_reads_them_alike(saved, text):
    meant = {"policy": {"width": 120}, "training": {"learning_rate": 0.05, "mirror": False}}
    assert resolve_recipe(named_layer("blind"), read_layer(saved(text))) == resolve_recipe(named_layer("blind"), meant)
    assert read_layer(saved(text)) == read_sections(saved(text))


def test_a_section_that_is_commented_out_changes_nothing(saved):
    assert read_layer(saved("training:\n  # epochs: 2\n")) == read_layer(saved("")) == {}


@pytest.mark.parametrize(("text", "message"), UNREADABLE)
def test_what_is_not_clear_yaml_is_refused_by_both_packages(saved, text, message):
    with pytest.raises(UsageError, match=message):
        read_layer(saved(text))
    with pytest.raises(factory_errors.UsageError):
        read_sections(saved(text))


@pytest.mark.parametrize(("text", "message"), WRONG)
def test_a_wrong_setting_is_named_as_it_was_typed(saved, text, message):
    with pytest.raises(UsageError, match=message):
        resolve_recipe(named_layer("blind"), read_layer(saved(text)))


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_survives_being_written_out(name):
    recipe = resolve_recipe(named_layer(name))
    assert resolve_recipe(recipe.model_dump(mode="json")) == recipe
