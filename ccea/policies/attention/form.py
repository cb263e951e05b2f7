"""The settings of the attention policy, and the sizes of its layers."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from ccea.policies.attention.kernel import (
    ALWAYS_PRESENT,
    DIRECTION_GAIN,
    INVARIANTS,
    PRESENT_UNLESS_ZERO,
    AttentionKernel,
    GroupTable,
)
from ccea.policies.contract import PolicyForm, Sizes
from ccea.policies.dense import compute_gene_order, count_genes
from ccea.policies.inputs import check_has_choices, compute_scaling
from domains import Domain, EntityGroup, EntityLayout, Spec, lanes
from domains.lanes import Floats, Integers
from domains.settings import Count, NonNegativeInteger


def count_invariants(layout: EntityLayout, group: EntityGroup) -> int:
    """Return the number of invariants of each entity of `group`: its relations, its distance and its features."""
    return 2 * len(layout.groups) + 1 + len(group.features)


def _describe_structure(layout: EntityLayout) -> dict[str, Any]:
    """Return the properties of `layout` that give the genes their meaning."""
    return {
        "groups": [group.name for group in layout.groups],
        "features per group": [len(group.features) for group in layout.groups],
        "indexed slots per group": [group.indexed * group.count for group in layout.groups],
        "scalars": len(layout.scalars),
        "vectors": len(layout.vectors),
        "directions": layout.directions,
    }


def _make_group_table(groups: tuple[EntityGroup, ...]) -> GroupTable:
    features = np.zeros((len(groups), max((len(group.features) for group in groups), default=0)), np.int64)
    for row, group in zip(features, groups, strict=True):
        row[: len(group.features)] = group.features
    presence_codes: dict[Any, int] = {None: ALWAYS_PRESENT, "position": PRESENT_UNLESS_ZERO}
    return GroupTable(
        first_entity=np.cumsum([0, *(group.count for group in groups)], dtype=np.int64),
        start=np.array([group.start for group in groups], np.int64),
        stride=np.array([group.stride for group in groups], np.int64),
        presence=np.array([presence_codes.get(group.presence, group.presence) for group in groups], np.int64),
        feature_count=np.array([len(group.features) for group in groups], np.int64),
        features=features,
        indexed=np.array([group.indexed for group in groups], np.int64),
    )


class Attention(PolicyForm):
    """A policy that attends to the entities of an `EntityLayout`. It is `CCEA`'s default where a domain declares one.

    The order of the entities does not matter, and rotating the observation rotates the movement. The genome does not
    depend on the number of entities, so `Team.fitted` adapts a trained team to any number of them.

    Example:
        >>> import ccea
        >>> from domains import SimpleSpread
        >>> team = ccea.CCEA(generations=20, policy=ccea.Attention(heads=2)).run(SimpleSpread()).team
        >>> len(team.fitted(SimpleSpread(agents=10).spec))
        10
    """

    #: The number of attention heads per group. Each yields one pooled vector.
    heads: Annotated[Count, Field(le=16)] = 1
    #: The number of hidden units.
    hidden: Annotated[Count, Field(le=10_000)] = 6
    #: The number of gated units that persist over an episode. They also take part in the attention scores.
    memory: Annotated[NonNegativeInteger, Field(le=1000)] = 0
    #: Whether the policy distinguishes left from right, as circling needs. It starts mirror-symmetric, and if this is
    #: false, it stays so, and has fewer genes.
    cross_products: bool = True
    #: Whether to sample each discrete choice from the softmax of the outputs. `None` samples if `Spec.sparse`.
    samples: bool | None = None
    #: The layout of the observation. `None` takes the domain's `Spec.entities`.
    layout: EntityLayout | None = None

    def suited(self, spec: Spec | None) -> Self:
        changes: dict[str, Any] = {}
        if spec and self.layout is None and isinstance(spec.entities, EntityLayout):
            changes["layout"] = spec.entities
        if spec and spec.sparse and self.samples is None:
            changes["samples"] = True
        return self.replace(**changes) if changes else self

    def adapt_to(self, spec: Spec) -> Self | None:
        if not isinstance(spec.entities, EntityLayout):
            return None
        structure, new_structure = _describe_structure(self.get_layout()), _describe_structure(spec.entities)
        for name, value in structure.items():
            if value != new_structure[name]:
                raise ValueError(f"the team's layout has {name} {value}, but the domain's has {new_structure[name]}")
        return self.replace(layout=spec.entities)

    def get_layout(self) -> EntityLayout:
        """Return `layout`.

        Returns:
            The layout of the observation.

        Raises:
            ValueError: If there is none.
        """
        if self.layout is None:
            raise ValueError(
                "Attention needs an EntityLayout, and the domain declares none: pass sensors='entities' to a robot "
                "domain, entities=EntityLayout(...) to your own, or layout=EntityLayout(...) to Attention"
            )
        return self.layout

    @property
    def draws_choices(self) -> bool:
        return bool(self.samples)

    def get_layer_shapes(self, sizes: Sizes) -> list[tuple[int, int]]:
        """List the layers. The genome holds each neuron's bias and then its weights, as in `Dense`.

        Args:
            sizes: The input and output sizes.

        Returns:
            (inputs, outputs) of the layer that computes the score weights, of the hidden layer and of the output layer.
        """
        layout, products_per_pair = self.get_layout(), 1 + self.cross_products
        query_size, vector_count = len(layout.scalars) + self.memory, self._count_vectors()
        pooled_count = self.heads * sum(count_invariants(layout, group) for group in layout.groups)
        slot_weight_count = self.heads * sum(group.count for group in layout.groups if group.indexed)
        product_count = products_per_pair * vector_count * (vector_count - 1) // 2
        scalar_output_count = sizes.outputs - sum(map(any, layout.directions))
        return [
            (query_size, pooled_count + slot_weight_count),
            (query_size + len(layout.vectors) + pooled_count + product_count, self.hidden + 2 * self.memory),
            (self.hidden, products_per_pair * vector_count + scalar_output_count),
        ]

    def _count_vectors(self) -> int:
        return len(self.get_layout().vectors) + self.heads * len(self.get_layout().groups)

    def genes(self, sizes: Sizes) -> int:
        self.get_layout().check_sizes(sizes.inputs, sizes.outputs)
        return sum(map(count_genes, self.get_layer_shapes(sizes)))

    def state_size(self, sizes: Sizes) -> int:
        return self.memory

    def initialise(self, sizes: Sizes, genomes: Floats) -> None:
        """Zero the genes of the cross products and of the 90° rotations, so that the policy is mirror-symmetric.

        A policy with a random bias to one side would mostly drive in circles.

        Args:
            sizes: The input and output sizes.
            genomes: Shape (individuals, genes), filled with zero-mean normal noise. It is modified in place.
        """
        if not self.cross_products:
            return
        shapes, vector_count = self.get_layer_shapes(sizes), self._count_vectors()
        hidden_start, output_start, end = np.cumsum(list(map(count_genes, shapes)))
        hidden_layer = np.arange(hidden_start, output_start).reshape(shapes[1][1], -1)
        output_layer = np.arange(output_start, end).reshape(shapes[2][1], -1)
        first_product = hidden_layer.shape[1] - vector_count * (vector_count - 1)
        genomes[:, hidden_layer[:, first_product + 1 :: 2]] = 0
        genomes[:, output_layer[1 : 2 * vector_count : 2]] = 0

    def gene_order(self, sizes: Sizes) -> Integers:
        return compute_gene_order(*self.get_layer_shapes(sizes))

    def check(self, domain: Domain) -> None:
        if self.samples:
            check_has_choices(domain)

    def kernel(self, sizes: Sizes) -> AttentionKernel:
        layout = self.get_layout()
        (_, weight_count), (context_size, activation_count), (_, readout_count) = self.get_layer_shapes(sizes)
        entity_count = sum(group.count for group in layout.groups)
        max_invariant_count = max((count_invariants(layout, group) for group in layout.groups), default=0)
        return AttentionKernel(
            groups=_make_group_table(layout.groups),
            scalar_inputs=np.array(layout.scalars, np.int64),
            scalar_scaling=compute_scaling(layout.scalar_ranges or ((-1, 1),) * len(layout.scalars)),
            vector_inputs=np.array(layout.vectors, np.int64),
            origin=-1 if layout.origin is None else layout.origin,
            scale=layout.scale,
            heads=self.heads,
            hidden=self.hidden,
            cross_products=self.cross_products,
            directions=DIRECTION_GAIN * np.array(layout.directions or [(0, 0)] * sizes.outputs, np.float32),
            entities=lanes.zeros(entity_count, INVARIANTS + max_invariant_count),
            score_weights=lanes.zeros(weight_count),
            attention=lanes.zeros(self.heads, entity_count),
            vectors=lanes.zeros(self._count_vectors(), 2),
            context=lanes.zeros(context_size),
            activations=lanes.zeros(activation_count),
            readouts=lanes.zeros(readout_count),
        )
