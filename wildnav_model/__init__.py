"""Training, evaluation and deployment of navigation policies. It knows the factory only through its Parquet."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wildnav_model.serving.inputs import InputError
    from wildnav_model.serving.policy import Plan, Policy

__all__ = ["InputError", "Plan", "Policy"]


def __getattr__(name: str) -> Any:
    """They bring torch, which --help must not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("wildnav_model.serving.policy"), name)
