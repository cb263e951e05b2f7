"""D++ᵢ = max(Dᵢ, max over n = 1 … N − 1 of (G(z with n clones of agent i) − G(z)) / n).

Rahmattalabi, Chung, Colby and Tumer (2016). Where agents have types, the n hypothetical partners P may have any types:

    gain(P) = ((G(z + P) − G(z)) − max(G(z + P − i) − G(z), 0)) / n

The second term subtracts what the partners would achieve without agent i. Without it, a surplus agent would earn more
beside a hypothetical partner than beside a real one, and learn to avoid real partners.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import ClassVar, Literal

import numpy as np

from domains import Domain, Spec
from domains.lanes import Floats, Integers
from domains.settings import suggest_choice
from fitness_shaping.batch import Batch
from fitness_shaping.contract import Shaping, check_direct_scoring
from fitness_shaping.difference import D
from fitness_shaping.requirements import Requirement

#: The maximum number of partner sets that are enumerated for one crew and agent type.
_MAX_PARTNER_SETS = 1000


def _get_max_clones(spec: Spec) -> int:
    return spec.agents - 1 if spec.useful_clones is None else min(spec.agents - 1, max(spec.useful_clones, 1))


def _enumerate_partner_sets(spec: Spec, agent_type: str) -> list[tuple[int, ...]]:
    """Return all counts per type that could be missing from a crew that includes an agent of `agent_type`."""
    partner_sets: dict[tuple[int, ...], None] = {}
    for crew in spec.crews:
        if agent_type in crew:
            count_ranges = [range(1 + crew.count(name) - (name == agent_type)) for name in spec.type_names]
            if np.prod([len(counts) for counts in count_ranges], dtype=float) > _MAX_PARTNER_SETS:
                raise ValueError(
                    f"{crew} can be completed in over {_MAX_PARTNER_SETS:,} ways: give Dpp a function as partners"
                )
            partner_sets |= dict.fromkeys(product(*count_ranges))
    return list(partner_sets)


def _count_partner_types(spec: Spec, named_sets: Iterable[Sequence[str]]) -> list[tuple[int, ...]]:
    """Convert each sequence of type names to counts in the order of `spec.type_names`."""
    partner_sets = []
    for names in named_sets:
        if isinstance(names, str):
            raise ValueError(f"partners must return a list of tuples of types, such as [({names!r},)]; got {names!r}")
        if unknown := [name for name in names if name not in spec.type_names]:
            raise ValueError(
                f"partners: there is no type {unknown[0]!r}; {suggest_choice(unknown[0], spec.type_names)}"
            )
        partner_sets.append(tuple(list(names).count(name) for name in spec.type_names))
    return partner_sets


def _compute_partner_gains(batch: Batch, partner_counts: Integers) -> Floats:
    """Return gain(P) for each partner set: (edits, rows, agents), and -inf for empty sets."""
    set_sizes = partner_counts.sum(2, np.float32)[:, None]
    type_one_hot = np.array(batch.spec.types)[:, None] == batch.spec.type_names
    changes = batch.partner_changes(np.concatenate([partner_counts, partner_counts - type_one_hot]))
    with_agent, without_agent = np.split(changes, 2)
    return np.where(set_sizes > 0, (with_agent - np.maximum(without_agent, 0)) / np.maximum(set_sizes, 1), -np.inf)


class Dpp(Shaping):
    """D++: the larger of D and the gain in G per hypothetical partner on the agent's path.

    It credits an agent for arriving first at a task that needs several agents.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import Dpp
        >>> domain = RoverDomain(rovers=2, coupling=2, poi_positions=[(5, 5)], poi_values=[4])
        >>> ccea.credit(domain, Dpp(), [[(5, 5), (20, 20)]]).tolist()  # G and D are 0
        [4.0, 0.0]
    """

    mean_follows_g: ClassVar = False
    #: `"max"` takes the largest gain. `"first"` keeps D unless the gain with N − 1 partners exceeds it, and then
    #: takes the gain of the smallest set that does.
    search: Literal["max", "first"] = "max"
    #: `"search"` tries every set that could complete one of the domain's crews, or clones if it has no crews.
    #: `"clones"` tries copies of the agent. A function maps the agent's type to a list of tuples of types.
    partners: Literal["search", "clones"] | Callable[[str], Iterable[Sequence[str]]] = "search"

    def _build_partner_counts(self, spec: Spec) -> Integers | None:
        """Return (edits, agents, types), sorted by set size and padded with empty sets; or `None` for clones."""
        if self.partners == "clones" or (self.partners == "search" and not spec.crews):
            return None
        sets_by_type = {}
        for agent_type in spec.type_names:
            if callable(self.partners):
                partner_sets = _count_partner_types(spec, self.partners(agent_type))
            else:
                partner_sets = _enumerate_partner_sets(spec, agent_type)
            sets_by_type[agent_type] = sorted(filter(any, partner_sets), key=sum)
        edit_count, type_count = max(1, *map(len, sets_by_type.values())), len(sets_by_type)
        counts = np.zeros((edit_count, spec.agents, type_count), np.int64)
        for agent, agent_type in enumerate(spec.types):
            partner_sets = sets_by_type[agent_type]
            counts[edit_count - len(partner_sets) :, agent] = np.reshape(partner_sets, (-1, type_count))
        return counts

    def fitness(self, batch: Batch) -> Floats:
        partner_counts = self._build_partner_counts(batch.spec)
        if partner_counts is None:
            changes = batch.marginals(_get_max_clones(batch.spec))
            difference = D().fitness(batch) if batch.spec.talks else 0 - changes[0]
            if batch.agents == 1:
                return difference
            gains = changes[1:] / np.arange(1, len(changes), dtype=np.float32)[:, None, None]
            largest_set_gain = changes[-1] / (batch.agents - 1)
        else:
            difference = D().fitness(batch)
            gains = _compute_partner_gains(batch, partner_counts)
            largest_set_gain = gains.max(0)  # no single set is the largest in every type
        if self.search == "max":
            return np.maximum(difference, gains.max(0))
        is_better = (largest_set_gain > difference) & (gains > difference)
        return np.where(is_better.any(0), np.take_along_axis(gains, is_better.argmax(0)[None], 0)[0], difference)

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return D().get_requirements(spec)

    def working_bytes(self, spec: Spec, rows: int, steps: int) -> int:
        partner_counts = self._build_partner_counts(spec)
        return 16 * rows * spec.agents * (_get_max_clones(spec) if partner_counts is None else 2 * len(partner_counts))

    def check(self, domain: Domain) -> None:
        check_direct_scoring(self, domain)
        if callable(self.partners) and not domain.spec.types:
            raise ValueError(f"a partners function needs agent types, but this {type(domain).__name__} has none")
        self._build_partner_counts(domain.spec)

    @property
    def name(self) -> str:
        return "D++"
