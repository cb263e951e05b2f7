"""Conversion between arrays and the state dicts of PyTorch models, optimisers and similar objects, without pickles.

The result is one array per tensor, named by its path, and the array `STRUCTURE_KEY`: JSON text with everything else.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from domains.validation import format_mismatch

STRUCTURE_KEY = "(structure)"


def has_state_dict(value: Any) -> bool:
    """Return whether `value` has the methods `state_dict` and `load_state_dict`."""
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict") and not isinstance(value, type)


def encode_state_dict(state: Any) -> dict[str, NDArray[Any]]:
    """Return `state` as named arrays, which are copies. Raise `ValueError` if it holds an unsupported type."""
    arrays: dict[str, NDArray[Any]] = {}

    def add_array(path: str, array: Any) -> str:
        while path in arrays or path == STRUCTURE_KEY:  # the keys 0 and "0" have the same path
            path += "_"
        arrays[path] = np.array(array)
        return path

    def encode(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return {"array" if isinstance(value, np.ndarray) else "scalar": add_array(path, value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if hasattr(value, "detach"):
            tensor, dtype = value.detach().cpu(), str(value.dtype).removeprefix("torch.")
            # NumPy has no bfloat16, and float32 holds it exactly.
            array = (tensor.float() if dtype == "bfloat16" else tensor).numpy()
            return {"tensor": add_array(path, array), "dtype": dtype}
        prefix = path and path + "."
        if isinstance(value, Mapping):
            return {"dict": [[encode(key, path), encode(item, f"{prefix}{key}")] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            items = [encode(item, f"{prefix}{index}") for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        expected = "a tensor, a numeric array, a number, a string or None"
        raise ValueError(format_mismatch(f"the entry {path!r} of a state dict", expected, value))

    structure = json.dumps(encode(state, ""))
    return arrays | {STRUCTURE_KEY: np.frombuffer(structure.encode(), np.uint8).copy()}


def decode_state_dict(arrays: Mapping[str, NDArray[Any]]) -> Any:
    """Return the state dict that `encode_state_dict` converted to `arrays`."""

    def decode(node: Any) -> Any:
        match node:
            case list():
                return [decode(item) for item in node]
            case {"tuple": items}:
                return tuple(decode(items))
            case {"dict": pairs}:
                return dict(decode(pairs))
            case {"array": path}:
                return arrays[path].copy()
            case {"scalar": path}:
                return arrays[path][()]
            case {"tensor": path, "dtype": dtype}:
                import torch

                return torch.tensor(arrays[path]).to(getattr(torch, dtype))
        return node

    return decode(json.loads(arrays[STRUCTURE_KEY].tobytes()))
