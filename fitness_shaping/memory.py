"""The learned state of a shaping method: its type, its validation, and the read-only view that batches expose."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from domains.validation import format_mismatch
from fitness_shaping.state_dicts import decode_state_dict, encode_state_dict, has_state_dict

#: A method's notes, which are arrays; or its learned state: arrays, objects with a state dict, and nested dicts.
Memory = dict[str, Any]
#: Joins the name of a nested method or object to the names of its arrays, notes and traces.
SEPARATOR = "/"


class MissingMemoryError(KeyError, ValueError):
    """A method read an array that `batch.memory` does not contain."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote the message


class MemoryView(dict[str, Any]):
    """`batch.memory`: a shallow copy of the learned state, which rejects assignment and explains missing keys."""

    def __missing__(self, name: str) -> NoReturn:
        raise MissingMemoryError(
            f"batch.memory has no array {name!r}; it has {list(self)}. It holds the state of the outermost method "
            "only. To call a method that learns, such as ApproxD, from another, subclass Combination, or forward "
            "memory() and learn() to it"
        )

    def __setitem__(self, name: str, value: Any) -> NoReturn:
        raise ValueError(
            f"batch.memory[{name!r}] is read-only, because a generation has several batches. Pass the data to "
            "batch.note(), and update the memory in Shaping.learn()"
        )


def validate_memory(owner: str, memory: Any) -> Memory:
    """Check that a checkpoint can store `memory`, and convert its scalars to 0-d arrays in place.

    A checkpoint restores scalars as 0-d arrays. Converting them here gives a resumed run the same dtypes.

    Args:
        owner: The method's label, for error messages.
        memory: The value to validate.

    Returns:
        `memory`.

    Raises:
        ValueError: If `memory` is not a dict from strings to scalars, numeric arrays, objects with a state dict or
            such dicts.
    """
    if not isinstance(memory, dict):
        raise ValueError(format_mismatch(f"the memory of {owner}", "a dict of NumPy arrays", memory))
    for name, value in memory.items():
        if not isinstance(name, str):
            raise ValueError(format_mismatch(f"each key in the memory of {owner}", "a string", name))
        if isinstance(value, dict):
            validate_memory(f"{owner}{SEPARATOR}{name}", value)
        elif isinstance(value, np.ndarray | np.generic | int | float) and not np.asarray(value).dtype.hasobject:
            memory[name] = np.asarray(value)
        elif not has_state_dict(value):
            expected = "a numeric NumPy array, a number, an object with state_dict and load_state_dict, or a dict"
            raise ValueError(format_mismatch(f"memory[{name!r}] of {owner}", expected, value))
    return memory


def list_memory_keys(memory: Memory) -> list[str]:
    """Return the sorted names of all arrays and objects in `memory`, with nested names joined by `SEPARATOR`."""
    keys = []
    for name, value in memory.items():
        keys += [name + SEPARATOR + key for key in list_memory_keys(value)] if isinstance(value, dict) else [name]
    return sorted(keys)


def select_scope(arrays: Mapping[str, Any], scope: str) -> Memory:
    """Return the arrays whose names start with `scope` and `SEPARATOR`, with that prefix removed."""
    prefix = scope + SEPARATOR
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def flatten_memory(memory: Memory) -> dict[str, NDArray[Any]]:
    """Return copies of all arrays in `memory`, those of state dicts included, with nested names joined."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, value in memory.items():
        if isinstance(value, dict) or has_state_dict(value):
            nested = flatten_memory(value) if isinstance(value, dict) else encode_state_dict(value.state_dict())
            entries = {name + SEPARATOR + key: array for key, array in nested.items()}
        else:
            entries = {name: np.array(value)}
        if duplicates := entries.keys() & arrays.keys():
            raise ValueError(f"the names in a memory must be unique once joined; got {duplicates.pop()!r} twice")
        arrays |= entries
    return arrays


def restore_memory(memory: Memory, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Load `arrays`, a result of `flatten_memory`, into `memory`, which has the same keys."""
    for name, value in memory.items():
        if isinstance(value, dict):
            restore_memory(value, select_scope(arrays, name))
        elif has_state_dict(value):
            value.load_state_dict(decode_state_dict(select_scope(arrays, name)))
        else:
            memory[name] = arrays[name].copy()


def concatenate_by_name(parts: Iterable[Memory]) -> Memory:
    """Concatenate the arrays of each name along the first axis. A name may be missing from some `parts`."""
    arrays_by_name: dict[str, list[NDArray[Any]]] = {}
    for part in parts:
        for name, array in part.items():
            arrays_by_name.setdefault(name, []).append(array)
    return {name: np.concatenate(arrays) for name, arrays in arrays_by_name.items()}
