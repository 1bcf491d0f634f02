"""A Bayes classifier that learns online, as a Kafka worker and as a library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamnb.errors import BadSample, StreamnbError

if TYPE_CHECKING:
    from streamnb.classifier import Classifier, Prediction

__all__ = ["BadSample", "Classifier", "Prediction", "StreamnbError"]


def __getattr__(name: str) -> Any:
    # Importing numba takes longer than `streamnb --help` may.
    if name in __all__:
        return getattr(import_module("streamnb.classifier"), name)
    raise AttributeError(f"module 'streamnb' has no attribute {name!r}")
