"""Whether a node runs the driver's code and sees the driver's files. The same path can be another disk."""

import hashlib
import math
import uuid
from contextlib import ExitStack
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import wildnav_data
from wildnav_data.pipeline.jobs import Footage, footage_id
from wildnav_data.pipeline.scheduling.cluster.actor import run_once
from wildnav_data.pipeline.scheduling.cluster.nodes import Node
from wildnav_data.pipeline.scheduling.seats import Died
from wildnav_data.pipeline.workers import SharedFolder
from wildnav_data.video.files import file_version, open_file
from wildnav_format.errors import SourceError

SAMPLE = 100
"""A node opens this many sources spread over the run, and one in each of this many folders."""
HEAD_BYTES = 1 << 16
ANSWER_S = 180
SHARING = "Mount the same disk at the same path on every node, or use an object store that each can reach."


class Inspection:
    def __init__(self, folders: list[SharedFolder], footages: list[Footage]) -> None:
        by_folder = {footage.path.parent: footage for footage in footages}
        spread = footages[:: max(1, math.ceil(len(footages) / SAMPLE))]
        self._sample = list({id(one): one for one in [*list(by_folder.values())[:SAMPLE], *spread]}.values())
        self._folders = folders

    def fault(self, node: Node) -> str | None:
        """Completes a sentence that begins with the node's name."""
        try:
            return _code_fault(node) or self._folder_fault(node) or self._source_fault(node)
        except TimeoutError:
            return f"gave no answer in {ANSWER_S} s. Check its mounts and its Ray logs."
        except Died as death:
            return f"could not run a task ({death}). Check its Ray logs."

    def _folder_fault(self, node: Node) -> str | None:
        name, content = f".{uuid.uuid4().hex}.marker", uuid.uuid4().bytes
        with ExitStack() as cleaning:
            for folder in self._folders:
                cleaning.callback(folder.store.delete_file, folder.scratch + name)
                with folder.store.create(folder.scratch + name) as file:
                    file.write(content)
            return run_once(node, partial(_find_markers, self._folders, name, content), ANSWER_S)

    def _source_fault(self, node: Node) -> str | None:
        if not self._sample:
            return None
        first = self._sample[0]
        models, sights = run_once(node, partial(_look, self._sample), ANSWER_S)
        if models != footage_id(first.video, first.settings):
            return f"does not see the model files that the settings name as this machine does. {SHARING}"
        for footage, (is_same, content) in zip(self._sample, sights, strict=True):
            # A file that has changed or gone here too fails alone, as it does without a cluster.
            is_same_here, content_here = _sight(footage)
            if is_same_here and not (is_same and content == content_here):
                return f"does not see the source {footage.video.source}, or sees another file there. {SHARING}"
        return None


def _code_fault(node: Node) -> str | None:
    remedy = f"Install wildnav {_code_identity()} there, as here, and restart its Ray."
    try:
        found = run_once(node, _code_identity, ANSWER_S)
    except (ImportError, AttributeError) as error:
        return f"lacks wildnav, or has another version ({error}). {remedy}"
    return None if found == _code_identity() else f"runs wildnav {found}. {remedy}"


@cache
def _code_identity() -> str:
    """Two checkouts of one version can give different labels under the same fingerprints."""
    digest = hashlib.sha256()
    for path in sorted(Path(wildnav_data.__file__).parent.rglob("*")):
        if path.suffix in (".py", ".txt", ".csv"):
            digest.update(path.read_bytes())
    return f"{version('wildnav')} (code {digest.hexdigest()[:8]})"


def _find_markers(folders: list[SharedFolder], name: str, content: bytes) -> str | None:
    for folder in folders:
        store, marker, where = folder.store, folder.scratch + name, f"{folder.what} ({folder.store.root})"
        try:
            if not (store.is_file(marker) and store.read(marker) == content):
                return f"does not see {where}. {SHARING}"
            store.put(marker, content, via=f"{marker}.part")
        except Exception as error:  # stores' errors have no common base
            return f"cannot use {where}: {error}. Check its permissions and credentials."
    return None


def _look(footages: list[Footage]) -> tuple[str, list[tuple[bool, bytes]]]:
    return footage_id(footages[0].video, footages[0].settings), list(map(_sight, footages))


def _sight(footage: Footage) -> tuple[bool, bytes]:
    """Whether the video is the file that was planned, and a digest of its start and of its pose file's."""
    digest = hashlib.sha256()
    try:
        for path in filter(None, [footage.path, footage.poses_path]):
            with open_file(path) as file:
                digest.update(file.read(HEAD_BYTES))
        return file_version(footage.path) == footage.stamp, digest.digest()
    except SourceError:
        return False, b""
