"""`EntityLayout`: which inputs of an observation describe which entities, and which outputs are directions."""

from collections import Counter
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from domains.settings import Count, NonNegativeInteger, Number, Point, Settings
from domains.validation import format_mismatch

#: Attention relates all pairs of entities, so its cost grows with the square of their number.
MAX_ENTITY_COUNT = 10_000
#: The smallest scale, range of a scalar and non-zero direction. Smaller ones could underflow in float32.
_MIN_MAGNITUDE = 1e-9


class EntityGroup(Settings):
    """Consecutive slots of an observation that describe entities of one category, such as landmarks.

    Slot k occupies the inputs from `start + k * stride`. Its first two inputs are the entity's x and y.

    Raises:
        ValueError: If a feature or the presence is outside the slot.

    Example:
        >>> from domains import EntityGroup
        >>> EntityGroup("food", start=0, count=2, stride=3, features=[2], presence=2).get_input_indices(2)
        [2, 5]
    """

    positional: ClassVar = ("name", "start", "count")
    #: The name of the category. A team can act only where the groups have the same names, in the same order.
    name: Annotated[str, Field(min_length=1, max_length=200)]
    #: The index of the first input of the first slot.
    start: NonNegativeInteger
    #: The number of slots.
    count: Annotated[NonNegativeInteger, Field(le=MAX_ENTITY_COUNT)]
    #: The number of inputs per slot.
    stride: Annotated[Count, Field(ge=2)] = 2
    #: The indices, within a slot, of values that do not change when the world rotates, such as a level or a reward.
    #: They should be of the order of 1.
    features: tuple[NonNegativeInteger, ...] = ()
    #: How an empty slot is marked: the index, within a slot, of a value that is then 0; or `"position"` if x and y
    #: are then both 0. With `None`, no slot is empty.
    presence: NonNegativeInteger | Literal["position"] | None = None
    #: Whether the index of a slot identifies its entity, so that a message can refer to it. The policy then has genes
    #: for each slot, and is tied to this `count`.
    indexed: bool = False

    @model_validator(mode="after")
    def _check_slot(self) -> Self:
        presence = [self.presence] if isinstance(self.presence, int) else []
        for name, indices in {"features": self.features, "presence": presence}.items():
            if not all(2 <= index < self.stride for index in indices):
                expected = f"within a slot and after x and y, in [2, stride) with stride={self.stride}"
                raise ValueError(format_mismatch(name, expected, getattr(self, name)))
        return self

    def get_input_indices(self, slot_index: int) -> list[int]:
        """Locate one value of every slot.

        Args:
            slot_index: The index of the value within a slot: 0 for x, 1 for y.

        Returns:
            For each slot, the index of that value in the observation.
        """
        return list(range(self.start + slot_index, self.start + self.count * self.stride, self.stride))


class EntityLayout(Settings):
    """The structure of an agent's observation and action, which the `Attention` policy needs.

    Positions, vectors and directions must all be in one frame: the world's, or the agent's own. Inputs that the layout
    does not mention are ignored.

    Raises:
        ValueError: If two parts overlap, or two groups have the same name.

    Example:
        >>> from domains import EntityGroup, EntityLayout
        >>> layout = EntityLayout([EntityGroup("target", start=2, count=3)], vectors=[0], directions=[(1, 0), (0, 1)])
        >>> layout.check_sizes(inputs=8, outputs=2)
    """

    positional: ClassVar = ("groups",)
    #: The groups of entities.
    groups: Annotated[tuple[EntityGroup, ...], Field(max_length=100)] = ()
    #: The indices of the agent's own values that do not change when the world rotates, such as a received message.
    scalars: tuple[NonNegativeInteger, ...] = ()
    #: (low, high) for each of the `scalars`, if they are far from [-1, 1]. These are mapped to -1 and 1.
    scalar_ranges: tuple[tuple[Number, Number], ...] = ()
    #: For each of the agent's own vectors, such as its velocity, the index of x; y follows it. Their length should be
    #: of the order of 1.
    vectors: tuple[NonNegativeInteger, ...] = ()
    #: If the entities' positions are absolute, the index of the agent's own x; y follows it. With `None` they are
    #: offsets from the agent.
    origin: NonNegativeInteger | None = None
    #: The distance that counts as near, in the units of the positions: about the range of an interaction.
    scale: Annotated[Number, Field(ge=_MIN_MAGNITUDE)] = 1.0
    #: For each output, the (x, y) direction in which it moves the agent, or (0, 0) if it is no movement, such as "stay"
    #: or a message. If empty, no output is a movement.
    directions: tuple[Point, ...] = ()

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        names = [group.name for group in self.groups]
        if len(set(names)) < len(names):
            raise ValueError(format_mismatch("the names of the groups", "distinct", names))
        if (entity_count := sum(group.count for group in self.groups)) > MAX_ENTITY_COUNT:
            raise ValueError(format_mismatch("the number of entities", f"at most {MAX_ENTITY_COUNT:,}", entity_count))
        parts = self._list_parts()
        if not parts:
            raise ValueError("the layout must have at least one of groups, scalars and vectors")
        uses = Counter(index for _, indices in parts for index in indices)
        if repeated := [index for index, count in uses.items() if count > 1]:
            owners = " and ".join(name for name, indices in parts if repeated[0] in indices)
            raise ValueError(f"input {repeated[0]} must belong to one part, but it belongs to {owners}")
        has_empty_range = any(high - low < _MIN_MAGNITUDE for low, high in self.scalar_ranges)
        if len(self.scalar_ranges) not in (0, len(self.scalars)) or has_empty_range:
            expected = f"(low, high), with low below high, for each of the {len(self.scalars)} scalars"
            raise ValueError(format_mismatch("scalar_ranges", expected, self.scalar_ranges))
        if any(0 < abs(x) + abs(y) < _MIN_MAGNITUDE for x, y in self.directions):
            expected = f"(0, 0), or of a length of at least {_MIN_MAGNITUDE:g}"
            raise ValueError(format_mismatch("directions", expected, self.directions))
        if any(map(any, self.directions)) and not (self.groups or self.vectors):
            raise ValueError("directions need groups or vectors, from which a direction can be computed")
        return self

    def _list_parts(self) -> list[tuple[str, list[int]]]:
        """Return the name of each part, and the indices of the inputs that it reads."""
        parts = [(f"the scalar {index}", [index]) for index in self.scalars]
        parts += [(f"the vector at {index}", [index, index + 1]) for index in self.vectors]
        parts += [] if self.origin is None else [("the origin", [self.origin, self.origin + 1])]
        for group in self.groups:
            used = {0, 1, *group.features, group.presence if isinstance(group.presence, int) else 0}
            parts.append((f"the group {group.name!r}", [i for index in used for i in group.get_input_indices(index)]))
        return parts

    def count_required_inputs(self) -> int:
        """Find the length of the shortest observation that has all parts.

        Returns:
            The highest index that the layout reads, plus 1.
        """
        return 1 + max(max(indices, default=-1) for _, indices in self._list_parts())

    def check_sizes(self, inputs: int, outputs: int) -> None:
        """Check the layout against the sizes of a domain.

        Args:
            inputs: The length of an observation.
            outputs: The number of outputs, or of choices.

        Raises:
            ValueError: If a part reaches past the inputs, or `directions` does not have one entry per output.
        """
        for name, indices in self._list_parts():
            if max(indices, default=0) >= inputs:
                raise ValueError(f"EntityLayout: {name} reads input {max(indices)}, but there are only {inputs} inputs")
        if len(self.directions) not in (0, outputs):
            raise ValueError(
                f"EntityLayout: directions must have an entry for each of the {outputs} outputs; got "
                f"{len(self.directions)}"
            )
