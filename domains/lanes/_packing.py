"""Passing large named tuples to an entry point by address.

Unboxing dozens of arrays is slow to compile and to run. Here it is compiled once per memory layout instead of once per
entry point, and runs once per tuple instead of once per call.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from domains.lanes._types import register_intrinsic


def erase_tuple_classes(numba_type: types.Type) -> types.Type:
    """Return `numba_type` with each named tuple replaced by a plain tuple of the same memory layout."""
    return (
        types.BaseTuple.from_types(list(map(erase_tuple_classes, numba_type)))
        if isinstance(numba_type, types.BaseTuple)
        else numba_type
    )


def _store(value: Any, address: int) -> None:
    raise NotImplementedError("_store can be called only from compiled code")


@register_intrinsic(_store)
def _compile_store(value: types.Type, address: types.Type) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[0], builder.inttoptr(values[1], values[0].type.as_pointer()))

    return types.void(value, address), lower


def write_value(value: Any, address: int) -> None:
    """Entry point: write the native representation of `value` to `address`."""
    _store(value, address)


class Packer(NamedTuple):
    """Copies tuples of one memory layout to native memory."""

    #: `write_value`, compiled for one layout.
    write: Callable[[Any, int], None]
    #: The size of that layout in bytes.
    size: int

    def pack(self, value: Any) -> tuple[Any, int, Any]:
        """Return `value`, the address of its native copy, and the buffer. Keep them while the address is in use."""
        buffer = np.empty(self.size, np.uint8)
        address = buffer.__array_interface__["data"][0]
        self.write(value, address)
        return value, address, buffer


def wrap_entry(entry: Callable[..., Any], packers: dict[int, Packer]) -> Callable[..., Any]:
    """Return a function that calls `entry` with argument i replaced by its address, for each key i of `packers`."""
    latest_packed: dict[int, tuple[Any, int, Any]] = dict.fromkeys(packers, (None, 0, None))

    def call(*arguments: Any) -> Any:
        passed_values, in_use = list(arguments), []
        for index, packed in latest_packed.items():
            if packed[0] is not arguments[index]:
                packed = latest_packed[index] = packers[index].pack(arguments[index])
            passed_values[index] = packed[1]
            in_use.append(packed)  # another thread may replace it in `latest_packed`
        return entry(*passed_values)

    return call
