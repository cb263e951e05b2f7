"""A fast test of whether a fingerprint is still valid, which avoids recomputing it for each rollout and trial."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from operator import attrgetter, call, is_
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from domains.lanes._fingerprint import ReachedObjects, get_closure_values, list_global_names


def _copy_contents(array: Any) -> tuple[Any, ...]:
    return array.shape, array.dtype, array.tobytes()


class Snapshot:
    """The current references and array contents of every mutable object that a fingerprint has visited."""

    def __init__(self, reached: ReachedObjects) -> None:
        self._arrays = [(value, _copy_contents(value)) for value, _ in reached if isinstance(value, np.ndarray)]
        self._readers: list[Callable[[], Iterable[Any]]] = []
        namespaces: dict[int, tuple[dict[str, Any], set[str]]] = {}
        for value, names in reached:
            if isinstance(value, FunctionType):
                self._readers.append(partial(attrgetter("__code__", "__defaults__", "__kwdefaults__"), value))
                if value.__closure__:
                    self._readers.append(partial(get_closure_values, value))
                namespace = value.__globals__
                namespaces.setdefault(id(namespace), (namespace, set()))[1].update(list_global_names(value.__code__))
            elif isinstance(value, ModuleType):
                namespaces.setdefault(id(vars(value)), (vars(value), set()))[1].update(names)
            elif isinstance(value, type):
                self._readers.append(vars(value).values)
            elif isinstance(value, dict):
                self._readers += value.keys, value.values
            elif isinstance(value, list | set):
                self._readers.append(value.__iter__)
        self._readers += [partial(map, namespace.get, names) for namespace, names in namespaces.values()]
        self._objects = self._read_references()

    def _read_references(self) -> list[Any]:
        return list(chain.from_iterable(map(call, self._readers)))

    def is_current(self) -> bool:
        """Return whether all references and array contents are unchanged."""
        objects = self._read_references()
        are_identical = len(objects) == len(self._objects) and all(map(is_, objects, self._objects))
        return are_identical and all(_copy_contents(array) == content for array, content in self._arrays)
