"""Read a YAML file of settings as people type it, for the factory and for training."""

import re
from pathlib import Path
from typing import Any

import yaml

from wildnav_format.errors import check_file_size, file_errors_as_usage

MAX_MB = 1
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Leaves a value as text for its setting to read: YAML would make 80 of `0120`, and a number 1 of `yes`."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


_Loader.add_implicit_resolver(f"{_TAG}null", re.compile(r"^(~|null|)$", re.IGNORECASE), None)
_Loader.add_implicit_resolver(f"{_TAG}int", re.compile(r"^(0|[1-9][0-9]*)$"), None)
_Loader.add_implicit_resolver(f"{_TAG}merge", re.compile(r"^<<$"), None)


def _section(loader: _Loader, node: yaml.MappingNode) -> dict[str, Any]:
    """Builds a mapping with lower-case keys. It refuses a repeated key, by which YAML would drop a whole section."""
    lines: dict[str, int] = {}
    for key, _ in node.value:
        name, line = str(key.value).lower(), key.start_mark.line + 1
        if node.flow_style and name.isdigit():
            raise ValueError(f"line {line} has a comma before {name}; write numbers with a decimal point, and no comma")
        if name in lines:
            raise ValueError(f"it has '{name}' on line {lines[name]} and again on line {line}; join them, or keep one")
        lines[name] = line
    return {str(key).lower(): value for key, value in loader.construct_mapping(node, deep=True).items()}


_Loader.add_constructor(f"{_TAG}map", _section)


def read_sections(file: Path) -> dict[str, Any]:
    with file_errors_as_usage(file):
        check_file_size(file, MAX_MB)
        try:
            sections = yaml.load(file.read_bytes(), _Loader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ValueError(
                f"line {line}, or the one before, is not YAML ({error.problem}); indent with spaces, put a plain "
                "space after each colon, and write a path with backslashes in single quotes"
            ) from None
        except yaml.YAMLError:
            raise ValueError("it is not UTF-8 text; save it as that") from None
        if not isinstance(sections, dict | None):
            raise ValueError("it must hold sections of settings, each as 'section: {setting: value}'")
    return sections or {}
