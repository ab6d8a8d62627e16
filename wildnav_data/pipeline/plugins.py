"""Finds the modules that hold users' stages: those that the settings list, and those of installed entry points.

A dataset records only its stages' names and options. So building into a stranger's dataset never imports their code.
"""

import functools
import hashlib
import importlib
import importlib.util
import sys
import threading
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from wildnav_format.errors import UsageError

ENTRY_POINT_GROUP = "wildnav.stages"
_importing = threading.RLock()


def installed_plugins() -> dict[str, str]:
    """The modules, by stage name."""
    return {point.name: point.module for point in entry_points(group=ENTRY_POINT_GROUP)}


def import_plugin(plugin: str) -> ModuleType:
    """By a module's name, or by the path of a .py file."""
    try:
        return _import_file(plugin) if plugin.endswith(".py") else importlib.import_module(plugin)
    except Exception as error:
        raise UsageError(f"The plugin {plugin} cannot be imported ({type(error).__name__}: {error}).") from None


@functools.cache
def source_digest(module: str) -> str:
    """Of the code that this process runs, so it is read once."""
    return hashlib.sha256(Path(str(sys.modules[module].__file__)).read_bytes()).hexdigest()


def _import_file(path: str) -> ModuleType:
    """The files beside it can be imported too, and can import it, unless an installed module has their name."""
    file = Path(path)
    with _importing:
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        known = importlib.util.find_spec(file.stem) if file.stem.isidentifier() else None
        if known and known.origin and Path(known.origin).resolve() == file.resolve():
            return importlib.import_module(file.stem)
        name = f"wildnav_plugin_{hashlib.sha256(path.encode()).hexdigest()[:8]}"
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, path)
            assert spec and spec.loader
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]
