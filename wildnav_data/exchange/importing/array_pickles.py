"""Reads a pickle of numbers without running anything that it names. Not even NumPy sees its instructions."""

import io
import pickle
import re
from typing import Any

import numpy as np

MAX_COLUMNS = 3
MAX_DEPTH = 6


class _Type:
    """Stands in for numpy.dtype."""

    def __init__(self, code: str, *_: object) -> None:
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: tuple) -> None:
        self.byte_order = state[1]


class _Array:
    """Stands in for an array or a scalar. `data` is its bytes, or a list of its elements."""

    def __init__(self, data: Any = None, kind: Any = None, shape: Any = None, order: Any = "C") -> None:
        self.data, self.kind, self.shape, self.order = data, kind, shape, order

    def __setstate__(self, state: tuple) -> None:
        self.shape, self.kind, is_fortran, self.data = state[-4:]
        self.order = "F" if is_fortran else "C"

    def as_lists(self) -> Any:
        if isinstance(self.data, list):
            if len(self.shape) == 2:  # objects are listed row by row, whatever their order in memory
                width = self.shape[1]
                return [self.data[start : start + width] for start in range(0, len(self.data), width)]
            return self.data
        if not re.fullmatch(r"[fiu][1248]", self.kind.code):
            raise ValueError(f"it holds an array of {self.kind.code}, not of numbers")
        data = self.data.encode("latin1") if isinstance(self.data, str) else self.data  # as Python 2 wrote it
        kind = np.dtype(self.kind.code).newbyteorder(self.kind.byte_order)
        values = np.frombuffer(data, kind).reshape(self.shape, order=self.order)
        return values.tolist() if values.size else []


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Made anew for each use, since a pickle can set the attributes of what it is given.
        stand_ins = {
            "numpy.ndarray": None,
            "numpy.dtype": lambda *arguments: _Type(*arguments),
            "numpy.array": lambda lists: lists,
            "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy.core.multiarray.scalar": lambda kind, data: _Array(data, kind, ()),
            "numpy.core.numeric._frombuffer": lambda data, kind, shape, order: _Array(data, kind, shape, order),
            "_codecs.encode": lambda text, _: text,
            "__builtin__.bytes": lambda: b"",
        }
        wanted = f"{module}.{name}".replace("numpy._core.", "numpy.core.")  # NumPy 2's name for it
        if wanted not in stand_ins:
            raise ValueError(f"it asks to run {module}.{name}, and only lists, numbers and NumPy arrays are read")
        return stand_ins[wanted]


def read_tables(data: bytes, names: list[str]) -> list[np.ndarray]:
    """The named entries of a pickled dictionary, each with a row for each of its elements. Raises ValueError."""
    try:
        found = _Unpickler(io.BytesIO(data), encoding="latin1").load()
        if missing := [name for name in names if not isinstance(found, dict) or name not in found]:
            raise ValueError(f"it is not a dictionary with '{missing[0]}'")
        return [np.array([_numbers(row, MAX_DEPTH) for row in _plain(found[name])], float) for name in names]
    except ValueError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise ValueError(f"{type(error).__name__}: {error}") from None


def _plain(value: Any) -> Any:
    return value.as_lists() if isinstance(value, _Array) else value


def _numbers(value: Any, depth: int) -> list[float]:
    value = _plain(value)
    if isinstance(value, list | tuple) and len(value) <= MAX_COLUMNS and depth:
        return [number for part in value for number in _numbers(part, depth - 1)]
    if not isinstance(value, int | float | None):
        raise ValueError(f"its steps are not rows of up to {MAX_COLUMNS} numbers")
    return [np.nan if value is None else value]
