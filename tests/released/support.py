from pathlib import Path

from tests.dataset.made import all_rows

RELEASED = Path(__file__).with_name("0.3.0")
VIDEO_ID, RENDERED_ID = "9a1e68db2dd2e19c", "7b7e1fa9885daae9"


def old_rows(dataset):
    """Of the released files, the released columns, but for the two of a record whose values have new fields."""
    rows = all_rows(dataset)
    return {
        path: [{name: row[name] for name in old[0] if name not in ("files", "backends")} for row in rows[path]]
        for path, old in all_rows(RELEASED / "dataset").items()
    }
