"""The shapes of a `NumpyDomain`'s arrays, and their storage in the recorded array of bodies."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains.contract import DomainError

Shape = tuple[int, ...]


def check_result_shape(function_name: str, result: Any, expected_shape: Shape) -> Any:
    """Return `result`. Raise `DomainError` unless it has `expected_shape`."""
    if getattr(result, "shape", None) != expected_shape and np.shape(result) != expected_shape:
        raise DomainError(
            f"NumpyDomain: {function_name} must return an array of shape {expected_shape}; got {np.shape(result)}"
        )
    return result


def convert_to_dict(record: Any) -> Mapping[Any, Any]:
    """Return the result of the function `record` as arrays by name. A single array has the name `None`."""
    return record if isinstance(record, Mapping) else {None: record}


class ArrayLayout(NamedTuple):
    """The shapes for one episode. The arrays that the methods receive may have further leading axes.

    The values of `record` are stored in one additional body, after the channels of the other bodies.
    """

    body_shape: Shape  # (bodies, channels)
    observation_shape: Shape  # (agents, inputs)
    #: The shape of each array that `record` returns, by name. It is empty without that function.
    record_shapes: dict[Any, Shape]

    @property
    def stored_shape(self) -> Shape:
        """The shape of `HostedState.bodies`."""
        body_count, channel_count = self.body_shape
        return body_count + bool(self.record_shapes), channel_count + sum(map(math.prod, self.record_shapes.values()))

    def get_bodies(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Return the view of `stored` that holds the user's bodies."""
        return stored[..., : self.body_shape[0], : self.body_shape[1]]

    def get_record_values(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Return the view of `stored` that holds the flattened values of `record`: (..., values)."""
        return stored[..., -1, self.body_shape[1] :]

    def write_record(self, record: Any, stored: NDArray[Any]) -> None:
        """Copy a result of the function `record` into `stored`."""
        arrays, batch_shape = convert_to_dict(record), stored.shape[:-2]
        if arrays.keys() != self.record_shapes.keys():
            raise DomainError(
                f"NumpyDomain: record must return the keys {list(self.record_shapes)} in every step; got {list(arrays)}"
            )
        columns = [
            np.reshape(check_result_shape("record", arrays[name], batch_shape + shape), (*batch_shape, -1))
            for name, shape in self.record_shapes.items()
        ]
        self.get_record_values(stored)[...] = np.concatenate(columns, axis=-1)

    def read_history(self, path: NDArray[Any]) -> Any:
        """Return the first argument of `score`: the recorded arrays if there are any, and otherwise `path` itself."""
        if not self.record_shapes:
            return path
        values, arrays, start = self.get_record_values(path), {}, 0
        for name, shape in self.record_shapes.items():
            arrays[name] = values[..., start : start + math.prod(shape)].reshape(values.shape[:-1] + shape)
            start += math.prod(shape)
        return arrays.get(None, arrays)
