"""What a later wildnav does with a dataset: it keeps the old rows until the user changes something or asks."""

import pytest

from tests.builder.test_plan import Project, work
from tests.dataset.made import all_rows
from tests.released.support import RELEASED
from tests.released.test_migration import build
from wildnav_data.builder import changes, verification
from wildnav_data.cli import summary
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.pipeline import job
from wildnav_data.stages import pipelines, publish
from wildnav_data.stages.anonymize import Anonymize
from wildnav_data.stages.odometry import Odometry
from wildnav_data.stages.probe import Probe
from wildnav_format import vocabulary
from wildnav_format.errors import UsageError
from wildnav_format.snapshot import Snapshot

OLD, BUILT, RELABELLED = "paris/walk.mp4", [("paris/walk.mp4", "build")], [("paris/walk.mp4", "relabel")]


class NewStage(Probe):
    name = "new_stage"


def raise_label_rules(monkeypatch):
    version = vocabulary.LABEL_RULES_VERSION + 1
    for module in vocabulary, changes, verification, job, publish:
        monkeypatch.setattr(module, "LABEL_RULES_VERSION", version)


UPGRADES = {
    "odometry": lambda monkeypatch: monkeypatch.setattr(Odometry, "version", 999),
    "blurring": lambda monkeypatch: monkeypatch.setattr(Anonymize, "version", 999),
    "a new stage": lambda monkeypatch: monkeypatch.setattr(pipelines, "VIDEO", (*pipelines.VIDEO, NewStage)),
    "label rules": raise_label_rules,
}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def upgraded(project, monkeypatch):
    for upgrade in UPGRADES.values():
        upgrade(monkeypatch)
    return project


def old_row_lines(plan):
    return [line.text for line in summary.old_row_lines(plan, plan.dataset.records().values())]


@pytest.mark.parametrize("upgrade", UPGRADES)
def test_a_sweep_adds_a_city_and_names_the_old_rows_which_reprocess_renews(project, monkeypatch, upgrade):
    before = all_rows(project.folder / "data")
    assert old_row_lines(project.plan()) == []
    UPGRADES[upgrade](monkeypatch)
    sources = project.source(OLD), project.source("oslo/new.mp4", b"new", city="Oslo")
    plan = project.plan(*sources)
    assert build(plan) == ["oslo/new.mp4"]
    assert before.items() <= all_rows(project.folder / "data").items()
    (line,) = old_row_lines(plan)
    assert OLD in line and "--reprocess" in line and "oslo" not in line
    assert verification.verify(project.dataset).faults == []
    (snapshot := Snapshot.open(project.dataset.store.root)).check_labels()
    assert [OLD in note for note in snapshot.notes()] == [True] * (upgrade == "label rules")
    assert project.plan(*sources).jobs == project.plan().jobs == []

    plan = project.plan(*sources, reprocess=True)
    assert work(plan) == (RELABELLED if upgrade == "label rules" else BUILT)
    build(plan)
    assert old_row_lines(plan) == project.plan(*sources, reprocess=True).jobs == []


def test_without_its_source_reprocess_renews_the_labels_and_still_names_it(upgraded):
    plan = upgraded.plan(upgraded.source("new.mp4", b"new"), reprocess=True)
    assert work(plan) == [("new.mp4", "build"), *RELABELLED]
    build(plan)
    assert OLD in old_row_lines(plan)[0]
    assert work(upgraded.plan(upgraded.source(OLD), reprocess=True)) == BUILT


def test_the_users_own_changes_do_what_they_did(upgraded):
    assert work(upgraded.plan(upgraded.source(OLD, camera_height_m=0.5))) == BUILT
    assert work(upgraded.plan(upgraded.source(OLD), layer={"screen": {"max_wait_s": 7}})) == BUILT
    with pytest.raises(UsageError, match=r"episodes\.goal.*--reprocess"):
        upgraded.plan(upgraded.source(OLD), layer={"episodes": {"goal": "paper"}})
    plan = upgraded.plan(upgraded.source(OLD, city="Lyon"))
    assert work(plan) == RELABELLED
    build(plan)
    assert upgraded.plan(upgraded.source(OLD)).jobs == []


def test_a_dataset_with_a_users_stage_keeps_its_rows_until_that_is_turned_off(project, monkeypatch, pytestconfig):
    plugin = pytestconfig.rootpath / "examples/image_quality/image_quality.py"
    config = {"plugins": [str(plugin)], "stages": {"too_dark": {}}}
    build(project.plan(project.source(OLD), layer=config))
    UPGRADES["odometry"](monkeypatch)
    assert project.plan(project.source(OLD), layer=config).jobs == []
    turned_off = {"stages": {"too_dark": False}}
    assert work(project.plan(project.source(OLD), layer=turned_off)) == BUILT


def test_a_stage_that_did_not_make_its_rows_leaves_them_current(project, monkeypatch):
    monkeypatch.setattr(pipelines.VlmScreen, "version", 999)
    plan = project.plan(project.source(OLD), reprocess=True)
    assert plan.jobs == old_row_lines(plan) == []


def test_a_setting_that_a_release_did_not_have_rebuilds_nothing_of_it_without_reprocess(project):
    project.dataset = Dataset.open(str(RELEASED / "dataset"))
    source = project.source("walk.mp4", (RELEASED / "walk.mp4").read_bytes())
    without_model = {"perceive": {"scene_model": None}}
    assert project.plan(source).jobs == project.plan(source, layer=without_model).jobs == []
    assert work(project.plan(source, layer=without_model, reprocess=True)) == [
        ("walk.mp4", "build"),
        ("walk-3-000", "relabel"),
    ]


def test_a_gpx_that_a_release_passed_over_rebuilds_nothing_without_reprocess(project):
    gpx = project.source("walk.gpx", b"<gpx/>").path
    assert work(project.plan(project.source(OLD, gpx=gpx))) == BUILT
    project.dataset = Dataset.open(str(RELEASED / "dataset"))
    source = project.source("walk.mp4", (RELEASED / "walk.mp4").read_bytes(), gpx=gpx)
    assert project.plan(source).jobs == []
    (renewal,) = (job for job in project.plan(source, reprocess=True).jobs if job.footage)
    assert renewal.video.given_gpx
