"""The report's output folder, and the files in it."""

import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

from wildnav_data.io.output import OutputFolder
from wildnav_data.io.store import Store
from wildnav_format.errors import SourceError

INDEX = "index.html"
_NAME = re.compile(r"([\w-]+/)*[\w-]+\.\w+", re.ASCII)


def report_folder(folder: Path) -> OutputFolder:
    return OutputFolder(Store.at(str(folder)), ".wildnav-report", "report", marker=INDEX)


@dataclass(frozen=True, slots=True)
class ReportFiles:
    """Writes files under `root`. Their names hold ids from the dataset, so each is checked not to lead elsewhere."""

    root: Path

    def put(self, name: str, data: bytes) -> str:
        if not _NAME.fullmatch(name):
            raise SourceError(f"The dataset has an id that cannot name a file ({name!r}). Run `wildnav verify`.")
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return name

    def put_data(self, name: str, value: object) -> None:
        """Write JSON as a script, since a page on disk may not fetch files. Outside HTML, </script> is harmless."""
        self.put(f"data/{name}.js", b"receive(%s, %s);\n" % (msgspec.json.encode(name), msgspec.json.encode(value)))
