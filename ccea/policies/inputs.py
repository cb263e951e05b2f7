"""The input transform of a network. It is part of the policy, so a team computes the same actions wherever it runs."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from ccea.policies.contract import PolicyForm, Sizes
from domains import Domain, Spec, lanes
from domains.lanes import (
    WIDTH,
    Floats,
    Integers,
    LaneArray,
    Lanes,
    compiled,
    floats,
    fma,
    gather_rows,
    kernel,
    log,
    squared_length,
    where,
)
from domains.settings import Count, NonNegativeInteger, Number
from domains.validation import format_mismatch

LOG_GAIN = 30.0


@kernel(inline=True)
def _apply_signed_log(x: Lanes) -> Lanes:
    magnitude = 0.5 * log(fma(abs(x), LOG_GAIN, 1.0))
    return where(x < 0.0, -magnitude, magnitude)


@kernel
def _sort_offsets(values: LaneArray, pair_count: int, squared_lengths: LaneArray) -> None:
    """Sort the first `pair_count` (x, y) pairs of `values` by length, with a stable insertion sort."""
    for last in range(pair_count):
        x, y = values[2 * last], values[2 * last + 1]
        key = squared_length(x, y)
        is_shifting = key < 0.0  # false in all lanes
        for index in range(last):
            is_shifting |= key < squared_lengths[index]
            old_x, old_y, old_key = values[2 * index], values[2 * index + 1], squared_lengths[index]
            values[2 * index], x = where(is_shifting, x, old_x), where(is_shifting, old_x, x)
            values[2 * index + 1], y = where(is_shifting, y, old_y), where(is_shifting, old_y, y)
            squared_lengths[index], key = where(is_shifting, key, old_key), where(is_shifting, old_key, key)
        values[2 * last], values[2 * last + 1], squared_lengths[last] = x, y, key


class InputTransform(NamedTuple):
    """The kernel that sorts and scales an observation."""

    uses_log: bool
    scaling: Floats  # (inputs or 0, 2) the factor and the offset of each input
    offset_lists: Integers  # (lists, 2)
    values: LaneArray  # (inputs or 0,) the result; empty if the transform is the identity
    squared_lengths: LaneArray  # (inputs or 0,) scratch

    @kernel(inline=True)
    def apply(self, inputs: LaneArray) -> None:
        """Write the transformed `inputs` into `values`."""
        if self.uses_log and not len(self.offset_lists):  # the most frequent case takes one pass
            for index in range(len(inputs)):
                self.values[index] = _apply_signed_log(inputs[index])
        else:
            self._sort_and_scale(inputs)

    @kernel(inline=False)
    def _sort_and_scale(self, inputs: LaneArray) -> None:
        values = self.values
        for index in range(len(inputs)):
            values[index] = inputs[index]
        for index in range(len(self.offset_lists)):
            _sort_offsets(values[self.offset_lists[index, 0] :], self.offset_lists[index, 1], self.squared_lengths)
        for index in range(len(values) if self.uses_log else 0):
            values[index] = _apply_signed_log(values[index])
        for index in range(len(self.scaling)):
            values[index] = fma(values[index], self.scaling[index, 0], self.scaling[index, 1])


def compute_scaling(ranges: tuple[tuple[float, float], ...]) -> Floats:
    """Return the factor and the offset that map each (low, high) of `ranges` to (-1, 1), with shape (ranges, 2)."""
    low, high = np.reshape(ranges, (-1, 2)).T
    return np.column_stack([2 / (high - low), (low + high) / (low - high)]).astype(np.float32)


def check_has_choices(domain: Domain) -> None:
    """Raise `ValueError` unless the agents of `domain` make discrete choices, which `samples=True` needs."""
    spec = domain.spec
    if not (spec.discrete or spec.choice_counts or spec.reads_choices):
        raise ValueError(f"samples=True needs discrete choices, but {type(domain).__name__} has none")


class Network(PolicyForm):
    """The settings that `Dense` and `Recurrent` share."""

    #: The input transform. `"log"` maps each input x to `sign(x) · log(1 + 30 |x|) / 2`, which amplifies weak
    #: readings. `"auto"` takes this setting, and `ranges`, `nearest_first` and `samples` unless they are set, from the
    #: domain's `Spec`. Without a domain, `"auto"` is `"raw"`.
    inputs: Literal["auto", "raw", "log"] = "auto"
    #: (low, high) for each input, which are mapped linearly to -1 and 1. It excludes `inputs="log"`.
    ranges: tuple[tuple[Number, Number], ...] = ()
    #: Lists of (x, y) offsets among the inputs, each as (index of its first input, number of pairs). Each list is
    #: sorted by distance.
    nearest_first: tuple[tuple[NonNegativeInteger, Count], ...] = ()
    #: Whether to sample each discrete choice from the softmax of the outputs, and not take their argmax.
    samples: bool | None = None

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if self.ranges and self.inputs == "log":
            raise ValueError("inputs='log' and ranges are two ways to scale the inputs: choose one")
        for bounds in self.ranges:
            if bounds[0] >= bounds[1]:
                raise ValueError(format_mismatch("each of the ranges", "(low, high), with low below high", bounds))
        return self

    def suited(self, spec: Spec | None) -> Self:
        if self.inputs != "auto":
            return self
        changes: dict[str, Any] = {"inputs": "log" if spec and spec.wide_inputs and not self.ranges else "raw"}
        if spec and spec.input_ranges and not spec.wide_inputs:
            changes["ranges"] = self.ranges or spec.input_ranges
        if spec and spec.offset_lists:
            changes["nearest_first"] = self.nearest_first or spec.offset_lists
        if spec and spec.sparse and self.samples is None:
            changes["samples"] = True
        return self.replace(**changes)

    @property
    def draws_choices(self) -> bool:
        return bool(self.samples)

    def _check_sizes(self, sizes: Sizes) -> None:
        name = type(self).__name__
        if len(self.ranges) not in (0, sizes.inputs):
            raise ValueError(f"{name} has {len(self.ranges)} ranges, but an agent has {sizes.inputs} inputs")
        if any(first + 2 * pair_count > sizes.inputs for first, pair_count in self.nearest_first):
            raise ValueError(f"nearest_first={self.nearest_first} reaches past an agent's {sizes.inputs} inputs")

    def check(self, domain: Domain) -> None:
        if self.samples:
            check_has_choices(domain)

    def scaling(self) -> Floats:
        """Convert `ranges` to an affine map.

        Returns:
            The factor and the offset of each input, with shape (inputs, 2). It is empty without `ranges`.
        """
        return compute_scaling(self.ranges)

    def _make_transform(self, input_count: int) -> InputTransform:
        size = input_count if self.inputs == "log" or self.ranges or self.nearest_first else 0
        offset_lists = np.array(self.nearest_first, np.int64).reshape(-1, 2)
        return InputTransform(self.inputs == "log", self.scaling(), offset_lists, lanes.zeros(size), lanes.zeros(size))

    def prepared(self, observations: Floats) -> Floats:
        """Apply the input transform.

        Args:
            observations: An array of shape (..., inputs).

        Returns:
            A new array of the same shape, with the values that the first layer receives.
        """
        *shape, input_count = observations.shape
        rows = np.array(observations, np.float32, order="C").reshape(-1, input_count)
        if len((transform := self._make_transform(input_count)).values):
            _transform_rows(transform, rows, np.zeros(WIDTH, np.int64), lanes.zeros(input_count))
        return rows.reshape(*shape, input_count)


@compiled
def _transform_rows(transform: InputTransform, rows: Floats, row_indices: Integers, inputs: LaneArray) -> None:
    for first_row in range(0, len(rows), WIDTH):
        for lane in range(WIDTH):
            row_indices[lane] = min(first_row + lane, len(rows) - 1)
        gather_rows(rows, row_indices, inputs)
        transform.apply(inputs)
        values = floats(transform.values)
        for lane in range(min(WIDTH, len(rows) - first_row)):
            for index in range(len(values)):
                rows[first_row + lane, index] = values[index, lane]
