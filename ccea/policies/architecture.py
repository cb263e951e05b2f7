"""The architecture of a team: everything about it except its genes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ccea.policies.contract import PolicyForm, Sizes
from domains import Domain, EntityLayout, Spec
from domains.lanes import Floats, Integers
from domains.validation import format_mismatch

#: One form for all agents, one form per agent, or one form per type name.
Forms = PolicyForm | Sequence[PolicyForm] | Mapping[str, PolicyForm]
#: In `Architecture.types`, the type of a member that comes from a team without types.
UNKNOWN_TYPE = ""


class Member(NamedTuple):
    """The form and sizes of one agent's policy."""

    form: PolicyForm
    sizes: Sizes

    @property
    def genes(self) -> int:
        """The length of the genome."""
        return self.form.genes(self.sizes)


class ObservationSchema(NamedTuple):
    """What a team's inputs mean. An empty field is unknown, and matches any value."""

    observation_encoding: str = ""  # see `Spec`
    sensed: tuple[str, ...] = ()  # see `Spec`
    entity_counts: tuple[int, ...] = ()  # the number of slots of each group, if all agents have one layout

    @classmethod
    def from_spec(cls, spec: Spec) -> "ObservationSchema":
        """Return the schema of a domain."""
        groups = spec.entities.groups if isinstance(spec.entities, EntityLayout) else ()
        return cls(spec.observation_encoding, tuple(spec.sensed), tuple(group.count for group in groups))

    def merge(self, other: "ObservationSchema", other_owner: str = "the domain") -> "ObservationSchema":
        """Return what is known from either schema. Raise `ValueError` if they disagree."""
        for name, value, other_value in zip(self._fields, self, other, strict=True):
            if value and other_value and value != other_value:
                remedy = (
                    "An Attention team adapts with team.fitted(domain.spec)"
                    if name == "entity_counts"
                    else "If they mean the same, rebuild the team with Team.of(team.forms, team.genomes, domain)"
                )
                raise ValueError(
                    f"the team's inputs have {name}={value!r}, but {other_owner} has {other_value!r}. {remedy}"
                )
        return other._replace(**{name: value for name, value in self._asdict().items() if value})


@dataclass(frozen=True)
class Architecture:
    """The policy of each agent of a team.

    Genomes, observations and states are padded to the longest of any member. A member uses the first entries.
    """

    #: One member for all agents, or one per agent.
    members: tuple[Member, ...]
    #: The type of each agent, if the team was built for a domain with several types.
    types: tuple[str, ...] = field(default=(), compare=False)
    #: The meaning of the inputs in the domain that the team was built for.
    schema: ObservationSchema = field(default=ObservationSchema(), compare=False)

    @classmethod
    def from_forms(cls, forms: Forms, sizes: Sizes, agents: int, spec: Spec | None = None) -> "Architecture":
        """Build the architecture of `agents` agents. `spec` is the domain's `Spec`, or `None` without a domain."""
        if isinstance(forms, Mapping):
            if spec is None or set(forms) != set(spec.types):
                type_names = ", ".join(map(repr, spec.type_names)) if spec and spec.types else "none"
                raise ValueError(f"there are policy forms for {list(forms)}, but the types of agents are {type_names}")
            forms = [forms[name] for name in spec.types]
        form_list = [forms] if isinstance(forms, PolicyForm) else forms
        if not isinstance(form_list, Sequence) or not all(isinstance(form, PolicyForm) for form in form_list):
            raise TypeError(format_mismatch("policy", "a policy form, such as Dense(), or a list of them", forms))
        if len(form_list) not in (1, agents):
            raise ValueError(f"there are {len(form_list)} policy forms for {agents} agents; expected 1 or {agents}")
        specs: Sequence[Spec | None] = spec.split_by_layout() if spec else [None]
        members = [
            Member(form_list[agent % len(form_list)].suited(specs[agent % len(specs)]), sizes)
            for agent in range(max(len(form_list), len(specs)))
        ]
        return cls.from_members(members).bind_to(spec)

    @classmethod
    def from_members(
        cls, members: Sequence[Member], types: Sequence[str] = (), schema: ObservationSchema | None = None
    ) -> "Architecture":
        """Build the architecture of a team with `members`, in order."""
        if len(action_spaces := {(member.sizes.outputs, member.sizes.discrete) for member in members}) > 1:
            raise ValueError(f"the members of a team must have equal (outputs, discrete); got {sorted(action_spaces)}")
        is_homogeneous = all(member == members[0] for member in members)
        member_types = tuple(types) if any(types) else ()
        return cls(tuple(members[:1] if is_homogeneous else members), member_types, schema or ObservationSchema())

    def bind_to(self, spec: Spec | None) -> "Architecture":
        """Return a copy with the agent types and observation schema of `spec`."""
        if spec is None:
            return self
        types = tuple(spec.types) if len(spec.type_names) > 1 else ()
        return replace(self, types=types, schema=ObservationSchema.from_spec(spec))

    def adapt_to(self, spec: Spec) -> "Architecture":
        """Return a copy for the entity counts of `spec`, if those differ and all forms can adapt; otherwise `self`."""
        counts = ObservationSchema.from_spec(spec).entity_counts
        if self.sizes.inputs == spec.inputs and self.schema.entity_counts in ((), counts):
            return self
        specs, members = spec.split_by_layout(), []
        for agent in range(max(len(self.members), len(specs))):
            member = self.get_member(agent)
            if (form := member.form.adapt_to(specs[agent % len(specs)])) is None:
                return self
            members.append(Member(form, member.sizes._replace(inputs=spec.inputs)))
        return self.from_members(members, self.types, self.schema._replace(entity_counts=counts))

    def get_member(self, agent: int) -> Member:
        """Return the form and sizes of the policy of `agent`."""
        return self.members[agent % len(self.members)]

    @cached_property
    def genes(self) -> int:
        """The length of the longest genome."""
        return max(member.genes for member in self.members)

    @cached_property
    def sizes(self) -> Sizes:
        """The sizes of the member with the most inputs."""
        return max(member.sizes for member in self.members)

    @cached_property
    def state_size(self) -> int:
        """The length of the longest recurrent state."""
        return max(form.state_size(sizes) for form, sizes in self.members)

    @cached_property
    def draws_choices(self) -> bool:
        """Whether any member samples its choices."""
        return any(member.form.draws_choices for member in self.members)

    def iterate_groups(self, agents: int) -> Iterator[tuple[Member, Integers]]:
        """Yield each distinct member, with the indices of the agents that have it."""
        if len(self.members) == 1:
            yield self.members[0], np.arange(agents)
            return
        for distinct_member in dict.fromkeys(self.members):
            yield distinct_member, np.flatnonzero([member == distinct_member for member in self.members])

    def initialise(self, agent: int, genomes: Floats) -> None:
        """Let the form of `agent` adjust its initial `genomes`, of shape (individuals, genes), in place."""
        member = self.get_member(agent)
        member.form.initialise(member.sizes, genomes[:, : member.genes])

    def check(self, domain: Domain, agents: int) -> None:
        """Raise `ValueError` unless a team of `agents` agents with this architecture can act in `domain`."""
        spec = domain.spec
        team_sizes: dict[str, Any] = {"agents": agents, **self.sizes._asdict()}
        mismatches = [
            f"{name}={value} against {getattr(spec, name)}"
            for name, value in team_sizes.items()
            if value != getattr(spec, name)
        ]
        if mismatches:
            hint = ". An Attention team adapts with team.fitted(domain.spec)" if spec.entities else ""
            raise ValueError(
                f"the team does not fit this {type(domain).__name__}: it has {', and '.join(mismatches)}{hint}"
            )
        if len(self.types) == agents and len(spec.type_names) > 1:
            pairs = zip(self.types, spec.types, strict=True)
            if any(actual not in (UNKNOWN_TYPE, expected) for actual, expected in pairs):
                raise ValueError(f"the team's members have the types {self.types}, but the domain's have {spec.types}")
        self.check_observation(spec)
        for member in dict.fromkeys(self.members):
            member.form.check(domain)

    def check_observation(self, spec: Spec) -> None:
        """Raise `ValueError` if the inputs of the domain with `spec` mean something else than the team's."""
        self.schema.merge(ObservationSchema.from_spec(spec))

    def __str__(self) -> str:
        return " and ".join(repr(member.form) for member in dict.fromkeys(self.members))
