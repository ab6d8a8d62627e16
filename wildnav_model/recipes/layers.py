"""A YAML file of settings as people type it. The factory's --config is read by the same rules."""

import re
from pathlib import Path
from typing import Any

import yaml

from wildnav_format.errors import UsageError

Layer = dict[str, Any]
"""Some of a recipe's settings, by section."""

LARGEST_MB = 1
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Leaves a value as text for its setting to read: YAML would make 8 of `010`, and 90 of `1:30`."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


def _section(loader: _Loader, node: yaml.MappingNode) -> Layer:
    """With its keys in lower case. YAML would let the last of two equal keys win, and with it a whole section."""
    lines: dict[str, int] = {}
    for key, _ in node.value:
        name, line = str(key.value).lower(), key.start_mark.line + 1
        if node.flow_style and name.isdigit():
            raise ValueError(f"line {line} has a comma before {name}; write numbers with a decimal point, and no comma")
        if name in lines:
            raise ValueError(f"it has '{name}' on line {lines[name]} and again on line {line}; join them, or keep one")
        lines[name] = line
    return {str(key).lower(): value for key, value in loader.construct_mapping(node, deep=True).items()}


_Loader.add_implicit_resolver(f"{_TAG}null", re.compile(r"^(~|null|)$", re.IGNORECASE), None)
_Loader.add_implicit_resolver(f"{_TAG}int", re.compile(r"^(0|[1-9][0-9]*)$"), None)
_Loader.add_implicit_resolver(f"{_TAG}merge", re.compile(r"^<<$"), None)
_Loader.add_constructor(f"{_TAG}map", _section)


def read_layer(path: Path) -> Layer:
    try:
        if path.stat().st_size > LARGEST_MB * 1e6:
            raise ValueError(f"it is larger than the limit of {LARGEST_MB} MB; give a file of settings")
        layer = yaml.load(path.read_bytes(), _Loader) or {}
        if not isinstance(layer, dict):
            raise ValueError("it must hold sections of settings, such as 'training: {batch_size: 64}'")
        # A section whose lines are all commented out is None.
        return {name: section for name, section in layer.items() if section is not None}
    except OSError as error:
        fault = f"it cannot be read ({error.strerror}); check its name and permissions"
    except yaml.MarkedYAMLError as error:
        fault = (
            f"line {error.problem_mark.line + 1 if error.problem_mark else 1}, or the one before, is not YAML "
            f"({error.problem}); indent with spaces, put a plain space after each colon, and write a path with "
            "backslashes in single quotes"
        )
    except yaml.YAMLError:
        fault = "it is not UTF-8 text; save it as that"
    except ValueError as error:
        fault = str(error)
    raise UsageError(f"{path}: {fault}")


def merge(base: Layer, over: Layer) -> Layer:
    return base | {
        key: merge(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in over.items()
    }
