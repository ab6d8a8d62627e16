"""An output folder is replaced all at once, and other people's files are left alone."""

import uuid

import pytest

from tests.dataset.test_publishing import moments_of_death
from wildnav_data.io.output import OutputFolder
from wildnav_data.io.store import Store
from wildnav_format.errors import UsageError

OLD = {"index": b"old", "sets/a": b"old", "sets/gone": b"old", "frozen": b"same"}
NEW = {"index": b"new", "sets/a": b"new", "sets/b": b"new", "frozen": b"same"}


def report(location):
    return OutputFolder(Store.at(str(location)), ".work", "report", "index", never_absent=["frozen"])


def write(output, files):
    with output.replacing() as folder:
        for name, data in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)


def visible(output):
    return {name: output.store.read(name) for name in output.store.files() if not name.startswith(".")}


@pytest.mark.parametrize("is_remote", [False, True])
def test_only_its_own_files_are_replaced(tmp_path, is_remote):
    output = report(f"memory://{uuid.uuid4().hex}" if is_remote else tmp_path)
    write(output, OLD)
    output.store.put("sets/mine", b"mine", via="part")
    write(output, NEW)
    assert visible(output) == NEW | {"sets/mine": b"mine"}
    with pytest.raises(UsageError, match="sets/mine is not the report's"):
        write(output, OLD | {"sets/mine": b"ours"})
    assert visible(output) == NEW | {"sets/mine": b"mine"}


def test_a_kill_at_any_moment_leaves_the_old_files_or_the_new(tmp_path):
    write(report(tmp_path / "out"), OLD)
    outcomes = []
    for death in map(report, moments_of_death(tmp_path / "out", lambda: write(report(tmp_path / "out"), NEW))):
        left = visible(death)
        assert left in (OLD, NEW) or ("index" not in left and "frozen" in left)
        assert not {b"old", b"new"} <= set(left.values())
        death.check()
        outcomes.append([OLD, NEW].index(visible(death)))
        write(death, {"index": b"", "frozen": b"same"})
        assert visible(death).keys() == {"index", "frozen"}
    assert outcomes == sorted(outcomes) and set(outcomes) == {0, 1}


def test_a_link_in_the_way_is_not_followed(tmp_path):
    write(output := report(tmp_path / "out"), {"index": b""})
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "out/sets").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(UsageError, match="sets is not the report's"):
        write(output, NEW)
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_folder_that_is_written_once_gets_everything_or_nothing(tmp_path):
    output = OutputFolder(Store.at(str(tmp_path)))
    with pytest.raises(TypeError):
        write(output, NEW | {"last": None})
    assert not list(tmp_path.iterdir())
    write(output, NEW)
    assert output.store.files().keys() == NEW.keys()
    with pytest.raises(UsageError, match=r"is not empty \(frozen\)"):
        output.check()
