"""Open a source's file, or say why that cannot be done."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from wildnav_data.errors import SourceError


@contextmanager
def open_file(path: Path) -> Iterator[FileIO]:
    try:
        if path.exists() and not path.is_file():
            raise SourceError("it is not a regular file; save the video to a file first")
        with FileIO(path) as file:
            yield file
    except FileNotFoundError:
        raise SourceError("the file does not exist; check its path") from None
    except OSError as error:
        raise SourceError(f"the file cannot be read ({error.strerror}); check its permissions and its drive") from None
