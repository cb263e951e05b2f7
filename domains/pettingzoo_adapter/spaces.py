"""Conversion between an agent's Gymnasium spaces and the flat input and output vectors of a policy."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from domains.lanes import Floats

#: For an unbounded Box, outputs are clipped to this distance from -1 and 1, which would map to infinity.
_OUTPUT_MARGIN = 1e-5

ActionMask = NDArray[np.bool_]


def _iterate_leaf_spaces(space: Any) -> Iterator[Any]:
    """Yield the spaces that are nested in Dict and Tuple spaces, in the order in which Gymnasium flattens them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for subspace in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _iterate_leaf_spaces(subspace)
    else:
        yield space


def _flatten_mask(space: Any, mask: Any) -> NDArray[Any]:
    """Return `mask` as a vector. It may be flat already, or nested as for Gymnasium's `sample`."""
    if isinstance(mask, Mapping):
        return np.concatenate([_flatten_mask(subspace, mask[name]) for name, subspace in space.items()])
    if isinstance(mask, tuple | list) and any(np.iterable(submask) for submask in mask):
        subspaces = space if isinstance(space, spaces.Tuple) else [None] * len(mask)
        return np.concatenate([_flatten_mask(*pair) for pair in zip(subspaces, mask, strict=True)])
    return np.ravel(mask)


def _scale_to_box(box: spaces.Box, outputs: NDArray[np.float64]) -> NDArray[Any]:
    """Map `outputs` from [-1, 1] onto `box`: linearly if it is bounded, and to infinity on an unbounded side."""
    low, high = box.low.ravel().astype(float), box.high.ravel().astype(float)
    has_low, has_high = box.bounded_below.ravel(), box.bounded_above.ravel()
    is_integer = box.dtype.kind != "f"
    # An integer range is widened by 0.5, so that rounding gives each value an equal interval of outputs.
    start, stop = np.where(has_low, low, 0) - 0.5 * is_integer, np.where(has_high, high, 0) + 0.5 * is_integer
    values = (start + stop) / 2 + (stop - start) / 2 * outputs
    if not (has_low.all() and has_high.all()):
        clipped = outputs.clip(_OUTPUT_MARGIN - 1, 1 - _OUTPUT_MARGIN)
        odds = (1 + clipped) / (1 - clipped)
        values = np.select(
            [has_low & has_high, has_low, has_high], [values, start + odds, stop - 1 / odds], clipped / (1 - clipped**2)
        )
    return (values.round() if is_integer else values).clip(low, high)


class AgentSpaces:
    """The spaces of one agent. Each discrete action has one output, and the largest unmasked output is selected.

    Args:
        env: The parallel environment.
        agent: The agent's ID.
        index: The agent's index in `env.possible_agents`.

    Raises:
        ValueError: If a space is not supported.
    """

    def __init__(self, env: Any, agent: Any, index: int) -> None:
        self.agent, self.index = agent, index
        self._observation_space, self._action_space = env.observation_space(agent), env.action_space(agent)
        self._action_leaves = list(_iterate_leaf_spaces(self._action_space))
        for leaf in (*_iterate_leaf_spaces(self._observation_space), *self._action_leaves):
            if not isinstance(leaf, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
                raise ValueError(
                    f"the spaces of agent {agent!r} must be Box, Discrete, MultiDiscrete or MultiBinary, optionally "
                    f"nested in Dict and Tuple; got {leaf}"
                )
        self.input_count = spaces.flatdim(self._observation_space)
        self.output_count = spaces.flatdim(self._action_space)
        self.is_discrete = isinstance(self._action_space, spaces.Discrete)
        self.has_discrete_component = not all(isinstance(leaf, spaces.Box) for leaf in self._action_leaves)
        self._leaf_offsets = np.cumsum([spaces.flatdim(leaf) for leaf in self._action_leaves]).tolist()[:-1]

    def flatten_observation(self, observation: Any) -> NDArray[Any]:
        """Return `observation` as a vector of length `input_count`."""
        # Gymnasium would cast to the dtype of a Box, which truncates fractions if that dtype is declared wrongly.
        is_box = isinstance(self._observation_space, spaces.Box)
        flattened: Any = observation if is_box else spaces.flatten(self._observation_space, observation)
        inputs = np.ravel(flattened)
        if len(inputs) != self.input_count:
            raise ValueError(
                f"the observation of agent {self.agent!r} must have {self.input_count} values, as its space has; "
                f"got {len(inputs)}"
            )
        return inputs

    def read_mask(self, observation: Any, info: Any) -> ActionMask | None:
        """Return the flattened `"action_mask"` of `observation`, or else of `info`, or else `None`."""
        sources = [source for source in (observation, info) if isinstance(source, Mapping) and "action_mask" in source]
        if not sources or sources[0]["action_mask"] is None:
            return None
        mask = _flatten_mask(self._action_space, sources[0]["action_mask"]) != 0
        is_maskable = all(isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete) for leaf in self._action_leaves)
        if not is_maskable or len(mask) != self.output_count:
            raise ValueError(
                f"the action_mask of agent {self.agent!r} must have one entry per action of a Discrete or "
                f"MultiDiscrete space; got {len(mask)} entries for {self._action_space}"
            )
        return mask

    def decode_index(self, action_index: int, mask: ActionMask | None) -> int:
        """Return the element of a Discrete space that has the index `action_index`."""
        if mask is not None and mask.any() and not mask[action_index]:
            raise ValueError(
                f"agent {self.agent!r} has an action_mask that excludes action {action_index}, but had no mask in the "
                f"sample episodes. The environment must provide the action_mask in every step"
            )
        return int(self._action_space.start + action_index)

    def decode_outputs(self, outputs: Floats, mask: ActionMask | None) -> Any:
        """Return the element of the action space for `outputs` in [-1, 1]."""
        values = outputs[: self.output_count].astype(float)
        if mask is not None:
            values[~mask] = -np.inf
        if self.is_discrete:
            return int(self._action_space.start + values.argmax())
        components = []
        for leaf, leaf_values in zip(self._action_leaves, np.split(values, self._leaf_offsets), strict=True):
            if isinstance(leaf, spaces.Box):
                components.append(_scale_to_box(leaf, leaf_values))
            elif isinstance(leaf, spaces.MultiBinary):
                components.append(leaf_values > 0)
            else:
                action_counts = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec)
                for preferences in np.split(leaf_values, action_counts.cumsum()[:-1]):
                    components.append(np.arange(len(preferences)) == preferences.argmax())
        return spaces.unflatten(self._action_space, np.concatenate(components, dtype=float))
