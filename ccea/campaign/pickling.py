"""Pickling by value with cloudpickle, so that workers receive users' classes and functions without importing them."""

import functools
import io
import pickle
import sys
from typing import Any

import cloudpickle

_CachedFunction = type(functools.cache(len))


def _rebuild_cached_property(function: Any, name: str) -> Any:
    descriptor = functools.cached_property(function)
    descriptor.attrname = name
    return descriptor


def _rebuild_cached_function(parameters: dict[str, Any]) -> Any:
    """Return a cached function whose `__wrapped__` is set afterwards, since the wrapped function may be recursive."""

    @functools.lru_cache(**parameters)
    def call_wrapped(*arguments: Any, **keywords: Any) -> Any:
        return call_wrapped.__wrapped__(*arguments, **keywords)

    return call_wrapped


class _Pickler(cloudpickle.Pickler):
    """Also pickles `functools.cached_property` and `functools.lru_cache` wrappers, without their cached values."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, functools.cached_property):
            return _rebuild_cached_property, (value.func, value.attrname)
        if isinstance(value, _CachedFunction) and not _is_importable(value):
            state = {name: getattr(value, name) for name in ("__wrapped__", "__name__", "__qualname__", "__module__")}
            return _rebuild_cached_function, (value.cache_parameters(),), state
        return super().reducer_override(value)


def _is_importable(function: Any) -> bool:
    module = sys.modules.get(function.__module__)
    return function.__module__ != "__main__" and getattr(module, function.__qualname__, None) is function


def pickle_by_value(settings: Any) -> bytes:
    """Return the pickle of `settings`, including the code of classes and functions that cannot be imported."""
    _Pickler(buffer := io.BytesIO()).dump(settings)
    return buffer.getvalue()


@functools.lru_cache(maxsize=64)
def unpickle_settings(content: bytes) -> Any:
    """Return the object pickled in `content`. The cache lets all slices of a cell share one object."""
    return pickle.loads(content)
