"""Methods that are made of other methods: Fᵢ = Σₖ wₖ(generation) · Fᵢᵏ, where Fᵏ is the fitness of part k."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from domains import Domain, Spec
from domains.lanes import Floats, Integers
from domains.settings import NonNegativeInteger, Number
from fitness_shaping.batch import Batch, Steps
from fitness_shaping.contract import ALL_AGENTS, Shaping, Traces, call_learn, call_transform_fitness, validate_fitness
from fitness_shaping.custom import as_shaping
from fitness_shaping.generation import Generation
from fitness_shaping.memory import SEPARATOR, Memory, select_scope
from fitness_shaping.requirements import Requirement

#: The type of a setting that holds a method. A plain function is wrapped in `Custom`.
Part = Annotated[Shaping, BeforeValidator(as_shaping)]
_MAX_PARTS = 1000


class Combination(Shaping):
    """The base class of methods that contain other methods. Its fitness is the weighted sum of theirs.

    Each part keeps its own learned state, notes and traces, under its name. The parts' checks, requirements and
    transforms apply to the whole. A subclass declares its parts as settings, and may override `get_weights`.

    Example:
        >>> from fitness_shaping import ApproxD, Combination, G, Shaping
        >>> class Alternating(Combination):
        ...     even: Shaping = G()
        ...     odd: Shaping = ApproxD()
        ...
        ...     def get_weights(self, generation):
        ...         return [1 - generation % 2, generation % 2]
        >>> list(Alternating().named_parts)
        ['G', 'ApproxD']
    """

    def get_parts(self) -> list[Shaping]:
        """Return the nested methods: by default, all settings that are methods."""
        return [value for _, value in self if isinstance(value, Shaping)]

    def get_weights(self, generation: int) -> list[float]:
        """Return the weight of each part; by default 1. A part of weight 0 is not computed, unless it learns.

        Args:
            generation: The index of the generation, from 0.
        """
        return [1.0] * len(self.named_parts)

    @cached_property
    def named_parts(self) -> dict[str, Shaping]:
        """The parts by the names of their memory and traces. A repeated name gets a number, as in `"D 2"`."""
        parts: dict[str, Shaping] = {}
        for part in self.get_parts():
            base_name = name = part.name.replace(SEPARATOR, " ")
            number = 1
            while name in parts:
                name = f"{base_name} {(number := number + 1)}"
            parts[name] = part
        return parts

    def _iterate_active_parts(self, generation: int) -> Iterator[tuple[str, Shaping, np.float32]]:
        for (name, part), weight in zip(self.named_parts.items(), self.get_weights(generation), strict=True):
            if weight or part.learns:
                yield name, part, np.float32(weight)

    def _sum_parts(self, batch: Batch, formula_name: str) -> Floats:
        """Return the weighted sum of the parts' `fitness` or `rewards`."""
        total, notes_terms = np.zeros((len(batch.steps), 1), np.float32), self.transforms_fitness
        for name, part, weight in self._iterate_active_parts(batch.generation):
            with batch.enter_scope(name):
                values = validate_fitness(getattr(part, formula_name)(batch), len(total), batch.agents)
            if notes_terms:
                batch.note(**{f"fitness of {name}": values})
            total = total + weight * values
        return total

    def fitness(self, batch: Batch) -> Floats:
        return self._sum_parts(batch, "fitness")

    def rewards(self, steps: Steps) -> Floats:
        return self._sum_parts(steps, "rewards")

    def transform_fitness(self, fitness: Floats, generation: Generation) -> Floats:
        raw_total = total = np.zeros_like(fitness)
        for name, part, weight in self._iterate_active_parts(generation.index):
            values = generation.notes[f"fitness of {name}"]
            raw_total = raw_total + weight * values
            if part.transforms_fitness:
                values = call_transform_fitness(part, values, generation.enter_scope(name))
            total = total + weight * values
        return total + (fitness - raw_total)  # the difference is any term that a subclass adds in `fitness`

    def preference(self, batch: Batch) -> Floats | None:
        # Best teams are compared across generations, so this term must not follow the weights.
        terms = [term for part in self.named_parts.values() if (term := part.preference(batch)) is not None]
        return np.mean(terms, 0) if terms else None

    def explorers(self, agents: int) -> Integers:
        rounds = [part.explorers(agents) for part in self.named_parts.values()]
        return next((explorers for explorers in rounds if ALL_AGENTS not in explorers), super().explorers(agents))

    def memory(self, domain: Domain) -> Memory:
        return {name: memory for name, part in self.named_parts.items() if (memory := part.memory(domain))}

    def learn(self, memory: Memory, notes: Memory) -> Traces:
        traces: dict[str, Any] = {}
        for name, part in self.named_parts.items():
            part_traces = call_learn(part, memory.get(name, {}), select_scope(notes, name))
            traces |= {name + SEPARATOR + trace_name: value for trace_name, value in part_traces.items()}
        return traces

    def get_requirements(self, spec: Spec) -> Requirement | None:
        total = Requirement.NONE
        for part in self.named_parts.values():
            if (requirements := part.get_requirements(spec)) is None:
                return None
            total |= requirements
        return total

    def working_bytes(self, spec: Spec, rows: int, steps: int) -> int:
        return sum(part.working_bytes(spec, rows, steps) for part in self.named_parts.values())

    def estimate_generation_bytes(self, spec: Spec, rows: int) -> int:
        return sum(
            part.estimate_generation_bytes(spec, rows) + 8 * rows * spec.agents for part in self.named_parts.values()
        )

    def check(self, domain: Domain) -> None:
        for part in self.named_parts.values():
            part.check(domain)

    def check_stepwise(self) -> None:
        for part in self.named_parts.values():
            part.check_stepwise()
        super().check_stepwise()

    def _is_overridden(self, method_name: str) -> bool:
        return getattr(type(self), method_name) is not getattr(Combination, method_name)

    @cached_property
    def learns(self) -> bool:
        """Whether this class or one of its parts learns."""
        return self._is_overridden("learn") or any(part.learns for part in self.named_parts.values())

    @cached_property
    def transforms_fitness(self) -> bool:
        """Whether this class or one of its parts transforms the fitness of a generation."""
        parts = self.named_parts.values()
        return self._is_overridden("transform_fitness") or any(part.transforms_fitness for part in parts)

    @property
    def only_stepwise(self) -> str:  # type: ignore[override]
        """The reason for which a part does not suit evolution, if any."""
        return next((part.only_stepwise for part in self.named_parts.values() if part.only_stepwise), "")

    @property
    def mean_follows_g(self) -> bool | None:  # type: ignore[override]
        """`False` if it is for any part; `True` if it is for all, and no initial weight is negative; else `None`."""
        values = {part.mean_follows_g for part in self.named_parts.values()}
        return False if False in values else (values == {True} and min(self.get_weights(0)) >= 0) or None

    @property
    def is_team_reward(self) -> bool:  # type: ignore[override]
        """Whether all parts are team rewards, and their sum follows G."""
        return bool(self.mean_follows_g) and all(part.is_team_reward for part in self.named_parts.values())


class WeightedSum(Combination):
    """A weighted sum of methods. Wrap methods of different scales in `Standardised` or `Ranked`.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import D, G, WeightedSum
        >>> domain = RoverDomain(rovers=2, poi_positions=[(5, 5)], poi_values=[4])
        >>> ccea.credit(domain, WeightedSum([(1, D()), (0.5, G())]), [[(5, 5), (20, 20)]]).tolist()
        [6.0, 2.0]
    """

    positional: ClassVar = ("terms",)
    #: Pairs of a weight and a method.
    terms: Annotated[tuple[tuple[Number, Part], ...], Field(min_length=1, max_length=_MAX_PARTS)]

    def get_parts(self) -> list[Shaping]:
        return [method for _, method in self.terms]

    def get_weights(self, generation: int) -> list[float]:
        return [weight for weight, _ in self.terms]

    @property
    def label(self) -> str:
        terms = [method.label if weight == 1 else f"{weight:g} {method.label}" for weight, method in self.terms]
        return " + ".join(terms) if len(terms) > 1 or self.terms[0][0] != 1 else super().label


class Schedule(Combination):
    """Changes from one method to the next over the generations. It does not depend on the run's budget.

    The first method applies up to its generation, and the last from its generation on. Equal methods are one part, so
    a method that is listed twice in a row stays in force between the two generations.

    Example:
        >>> from fitness_shaping import Dpp, G, Schedule
        >>> schedule = Schedule([(100, Dpp()), (200, G())])
        >>> [schedule.get_weights(generation) for generation in (0, 125, 500)]
        [[1.0, 0.0], [0.75, 0.25], [0.0, 1.0]]
    """

    positional: ClassVar = ("stages",)
    #: Pairs of a generation and the method that has the full weight in it, in increasing order of generations.
    stages: Annotated[tuple[tuple[NonNegativeInteger, Part], ...], Field(min_length=1, max_length=_MAX_PARTS)]
    #: `"linear"` interpolates the weights between two stages. `"step"` keeps a method until the next stage.
    interpolation: Literal["linear", "step"] = "linear"

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        generations = [generation for generation, _ in self.stages]
        if any(first >= second for first, second in pairwise(generations)):
            raise ValueError(f"the generations of stages must increase; got {generations}")
        return self

    def get_parts(self) -> list[Shaping]:
        return list(dict.fromkeys(method for _, method in self.stages))

    @cached_property
    def _stage_weights(self) -> Any:
        """The weight of each part in each stage: (parts, stages)."""
        return np.array([[part == method for _, method in self.stages] for part in self.named_parts.values()], float)

    def get_weights(self, generation: int) -> list[float]:
        starts = [start for start, _ in self.stages]
        if self.interpolation == "step":
            generation = max((start for start in starts if start <= generation), default=0)
        return [float(np.interp(generation, starts, weights)) for weights in self._stage_weights]
