"""`Team`: a genome and a policy form for each agent."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ccea import files
from ccea.policies.architecture import UNKNOWN_TYPE, Architecture, Forms, Member, ObservationSchema
from ccea.policies.contract import PolicyForm, Sizes
from ccea.policies.dense import Dense
from ccea.policies.frozen import Frozen, UnavailablePartner
from ccea.policies.inference import Actor
from ccea.policies.serialization import deserialize_architecture, serialize_members
from ccea.policies.team_policy import make_team_policy
from domains import Controller, Domain, Spec
from domains.contract import Policy
from domains.engine.streams import check_seed
from domains.lanes import Floats, is_built_in
from domains.settings import describe_value, rebuild_value
from domains.validation import check_integer, format_mismatch


class Team:
    """One policy per agent. The constructor builds dense networks on raw inputs; `Team.of` accepts any form.

    Args:
        genomes: Shape (agents, genes). Layer by layer, each neuron's bias and then its weights.
        widths: The number of inputs, the width of each hidden layer, and the number of outputs.
        discrete: Whether an action is the index of the largest output, and not the tanh of each output.
        activation: The activation function of the hidden layers: `"tanh"` or `"relu"`.
        seed: The seed of the trial that trained the team. `rollout` uses that trial's world by default.

    Raises:
        ValueError: If `genomes` is not finite, or its shape does not match `widths`.

    Example:
        >>> import numpy as np
        >>> import ccea
        >>> team = ccea.Team(np.zeros((3, 18)), widths=(8, 2))
        >>> team.act(np.ones((3, 8))).shape
        (3, 2)
    """

    def __init__(
        self, genomes: ArrayLike, widths: ArrayLike, discrete: bool = False, activation: str = "tanh", seed: int = 0
    ) -> None:
        layer_widths = np.asarray(widths)
        if (
            layer_widths.ndim != 1
            or len(layer_widths) < 2
            or layer_widths.dtype.kind not in "iu"
            or layer_widths.min() < 1
        ):
            raise ValueError(format_mismatch("widths", "two or more positive integers", widths))
        inputs, *hidden, outputs = layer_widths.tolist()
        form = Dense(hidden=tuple(hidden), activation=activation, inputs="raw")  # type: ignore[arg-type]
        self._set_attributes(Architecture((Member(form, Sizes(inputs, outputs, bool(discrete))),)), genomes, seed)

    def _set_attributes(self, architecture: Architecture, genomes: ArrayLike, seed: int) -> None:
        self.architecture, self.seed = architecture, check_seed(seed)
        self.genomes = genomes

    @classmethod
    def build(cls, architecture: Architecture, genomes: ArrayLike, seed: int = 0) -> "Team":
        """Build a team with the architecture of another.

        Args:
            architecture: The `architecture` of a team.
            genomes: Shape (agents, genes).
            seed: The seed of the trial that trained the team.

        Returns:
            A team with a copy of `genomes`.
        """
        team = cls.__new__(cls)
        team._set_attributes(architecture, genomes, seed)
        return team

    @classmethod
    def of(cls, policy: Forms, genomes: ArrayLike, domain: Domain, seed: int = 0) -> "Team":
        """Build a team for a domain.

        Args:
            policy: One form for all agents, a list with one per agent, or a dict with one per type name.
            genomes: Shape (agents, genes).
            domain: The domain that gives the sizes, the agent types and the meaning of the inputs.
            seed: The seed of the trial that trained the team.

        Returns:
            A team with a copy of `genomes`.

        Raises:
            ValueError: If `policy` or `genomes` does not match the domain.
        """
        spec = domain.spec
        return cls.build(Architecture.from_forms(policy, Sizes.of(spec), spec.agents, spec), genomes, seed)

    @classmethod
    def joining(cls, teams: Sequence[Controller | Sequence[Controller]]) -> "Team":
        """Concatenate teams and scripted members. Their forms may differ, and each member keeps its type.

        Args:
            teams: The parts, in order. A `Team` adds all its members. A hand-coded team adds one scripted member, which
                acts as that team's agent of the same index. A list of teams adds one member that does so for a team
                drawn from the list in each episode.

        Returns:
            One team, with the seed of the first `Team`.

        Raises:
            ValueError: If no part is a `Team`, the teams' outputs differ, or their inputs have different meanings.

        Example:
            >>> import numpy as np
            >>> import ccea
            >>> from domains import RandomActions
            >>> team = ccea.Team(np.zeros((3, 18)), widths=(8, 2))
            >>> len(ccea.Team.joining([RandomActions(), team[1:]]))
            3
        """
        if (first_team := next((part for part in teams if isinstance(part, Team)), None)) is None:
            raise ValueError(format_mismatch("teams", "a list with at least one Team, which gives the sizes", teams))

        def build_scripted_team(partners: Any) -> Team:
            member = Member(Frozen.from_partners(partners), first_team.architecture.sizes)
            return cls.build(Architecture((member,)), np.zeros((1, 0)))

        return cls._concatenate(
            [part if isinstance(part, Team) else build_scripted_team(part) for part in teams], first_team.seed
        )

    @classmethod
    def _concatenate(cls, teams: list["Team"], seed: int) -> "Team":
        schema = ObservationSchema()
        for index, team in enumerate(teams):
            schema = schema.merge(team.architecture.schema, f"teams[{index}]")
        members = [team.architecture.get_member(agent) for team in teams for agent in range(len(team))]
        types = [name for team in teams for name in team.types or [UNKNOWN_TYPE] * len(team)]
        architecture = Architecture.from_members(members, types, schema)
        padded = [np.pad(team.genomes, ((0, 0), (0, architecture.genes - team.architecture.genes))) for team in teams]
        return cls.build(architecture, np.concatenate(padded), seed)

    @property
    def genomes(self) -> Floats:
        """Shape (agents, genes); it may be edited or replaced. A member with fewer genes uses the start of its row."""
        return self._genomes

    @genomes.setter
    def genomes(self, values: ArrayLike) -> None:
        genomes, architecture = np.array(values, np.float32, order="C"), self.architecture
        member_count = len(architecture.members)
        if genomes.shape[1:] != (architecture.genes,) or not len(genomes) or member_count not in (1, len(genomes)):
            expected = f"({member_count if member_count > 1 else 'agents'}, {architecture.genes}) for {architecture}"
            raise ValueError(f"genomes must have the shape {expected}; got {genomes.shape}")
        if not np.isfinite(genomes).all():
            raise ValueError(f"the genome of agent {np.argwhere(~np.isfinite(genomes))[0, 0]} is not finite")
        self._genomes = genomes
        vars(self).pop("_actor", None)

    @property
    def forms(self) -> list[PolicyForm]:
        """The form of each agent's policy."""
        return [self.architecture.get_member(agent).form for agent in range(len(self))]

    @property
    def types(self) -> tuple[str, ...]:
        """The type of each member, if the team was built for a domain with several types."""
        return self.architecture.types if len(self.architecture.types) == len(self) else ()

    @property
    def noiseless(self) -> bool:
        """Whether the team uses no random numbers."""
        return not self.architecture.draws_choices

    def __len__(self) -> int:
        return len(self.genomes)

    def __getitem__(self, index: int | slice | Sequence[int]) -> "Team":
        """Return a team of the members that an index, a slice or a list selects. Raise `IndexError` if none."""
        indices = np.atleast_1d(np.arange(len(self))[list(index) if isinstance(index, tuple) else index])
        if indices.ndim != 1 or not len(indices):
            raise IndexError(format_mismatch("index", f"a selection of some of the {len(self)} members", index))
        return self.of_members(indices)

    #: A team is not a sequence of teams. Otherwise NumPy would index it recursively.
    __iter__ = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Team):
            return False
        return self.architecture == other.architecture and np.array_equal(self.genomes, other.genomes)

    def __repr__(self) -> str:
        sizes = self.architecture.sizes
        return f"<Team of {len(self)}: {self.architecture}, {sizes.inputs} inputs, {sizes.outputs} outputs>"

    def __reduce__(self) -> Any:
        return Team.build, (self.architecture, self.genomes, self.seed)

    def describe(self) -> dict[str, Any]:
        """Identify the team.

        Returns:
            JSON values with its forms and a digest of its genomes.
        """
        digest = hashlib.sha256(self.genomes.data).hexdigest()[:32]
        return {"type": "ccea.Team", "members": serialize_members(self.architecture), "digest": digest}

    @cached_property
    def _actor(self) -> Actor:
        return Actor(self.architecture, self.genomes, np.arange(len(self))[None])

    def new_state(self, *shape: int) -> Floats:
        """Allocate the recurrent state that `act` needs at the start of an episode.

        Args:
            *shape: The leading axes, for several episodes at once.

        Returns:
            Zeros of shape `(*shape, agents, state size)`.
        """
        return np.zeros((*shape, len(self), self.architecture.state_size), np.float32)

    def act(
        self, observations: ArrayLike, state: Floats | None = None, rng: np.random.Generator | None = None
    ) -> NDArray[Any]:
        """Compute the team's actions, with the same arithmetic as in training.

        Args:
            observations: Shape (..., agents, inputs).
            state: For recurrent policies, the array from `new_state`. It is updated in place.
            rng: The generator for policies that sample their choices. `None` uses a new, unseeded one.

        Returns:
            Floats of shape (..., agents, outputs), or for discrete actions integers of shape (..., agents).

        Raises:
            ValueError: If `observations` is not finite, a shape is wrong, or a recurrent policy gets no `state`.
        """
        return self._actor(observations, state, rng)

    def policy(self, domain: Domain) -> Policy:
        """Build the team's kernels.

        Args:
            domain: The domain in which the team will act.

        Returns:
            A named tuple with the kernels `begin` and `act`.

        Raises:
            ValueError: If the team's sizes, types or inputs do not match `domain`.
        """
        self.architecture.check(domain, len(self))
        return make_team_policy(self.architecture, self.genomes, np.arange(len(self))[None], domain)

    def resized(self, agents: int) -> "Team":
        """Change the number of agents.

        Args:
            agents: The new number of agents.

        Returns:
            A team in which agent k is a copy of member `k % len(self)`.

        Raises:
            ValueError: If `agents` is not an integer in [1, 1,000,000].
        """
        return self.of_members(np.arange(check_integer("agents", agents, 1, 10**6)) % len(self))

    def fitted(self, spec: Spec) -> "Team":
        """Adapt the team to a domain with another number of agents, and, for `Attention`, of entities.

        Each type of agent is resized separately.

        Args:
            spec: The spec of that domain.

        Returns:
            A team with a member for each agent of the domain.

        Raises:
            ValueError: If the domain's inputs mean something else, or the team lacks one of its agent types.
        """
        self.architecture.schema._replace(entity_counts=()).merge(ObservationSchema.from_spec(spec))
        team = self._resize_types(spec)
        architecture = _resize_partners(team.architecture.adapt_to(spec), spec)
        architecture.check_observation(spec)
        return team if architecture is team.architecture else Team.build(architecture, team.genomes, team.seed)

    def _resize_types(self, spec: Spec) -> "Team":
        if len(spec.type_names) < 2 or (not self.types and len(self) in (1, spec.agents)):
            return self if len(self) == spec.agents else self.resized(spec.agents)
        if missing_types := [name for name in spec.type_names if name not in self.types]:
            raise ValueError(
                f"the team has no member that is known to be of the type {missing_types[0]!r}; choose a member for "
                f"each of the {spec.agents} agents with of_members"
            )
        members_by_type = {name: cycle(np.flatnonzero(np.array(self.types) == name)) for name in spec.type_names}
        return self.of_members([next(members_by_type[name]) for name in spec.types])

    def of_members(self, chosen: ArrayLike) -> "Team":
        """Select members.

        Args:
            chosen: The indices of the members, in the new order. An index may be repeated.

        Returns:
            A team of copies of those members.
        """
        indices = np.asarray(chosen)
        members, types = self.architecture.members, self.types
        architecture = Architecture.from_members(
            [members[agent] for agent in indices] if len(members) > 1 else members,
            [types[agent] for agent in indices] if types else (),
            self.architecture.schema,
        )
        return Team.build(architecture, self.genomes[indices, : architecture.genes], self.seed)

    def _compute_sample_actions(self) -> Floats:
        """Return the actions for fixed test inputs. They reveal an edit to a user's form, whose code is not stored."""
        is_learned = np.array([not isinstance(form, Frozen) for form in self.forms])
        if not is_learned.all():
            return self.of_members(np.flatnonzero(is_learned))._compute_sample_actions()
        shape = 3, 4, len(self), self.architecture.sizes.inputs
        state = self.new_state(4)
        inputs = 0.5 + 0.4 * np.sin(np.arange(np.prod(shape))).reshape(shape)  # positive, for a root or a logarithm
        return np.array([self.act(step_inputs, state, np.random.default_rng(0)) for step_inputs in inputs], np.float32)

    def stored(self) -> tuple[dict[str, Any], files.Arrays]:
        """Serialize the team.

        Returns:
            A header of JSON values, and named arrays.
        """
        arrays = {"genomes": self.genomes}
        if not all(is_built_in(type(member.form)) for member in self.architecture.members):
            arrays["sample_actions"] = self._compute_sample_actions()
        header = {"members": serialize_members(self.architecture), "types": self.types, "seed": self.seed}
        if pools := self._serialize_pools(arrays):
            header["pools"] = pools
        return {"team": header | self.architecture.schema._asdict()}, arrays

    def _serialize_pools(self, arrays: files.Arrays) -> list[dict[str, Any]]:
        """Return the partners of the frozen members as JSON values, and add the learned ones' arrays to `arrays`."""
        pools: list[dict[str, Any]] = []
        for member, indices in self.architecture.iterate_groups(len(self.architecture.members)):
            if isinstance(member.form, Frozen):
                headers = []
                for index, partner in enumerate(member.form.partners):
                    header, partner_arrays = partner.stored() if isinstance(partner, Team) else ({}, {})
                    arrays |= {f"pool{len(pools)}.{index}.{name}": values for name, values in partner_arrays.items()}
                    is_noiseless = bool(getattr(partner, "noiseless", False))
                    headers.append(header | {"description": describe_value(partner), "noiseless": is_noiseless})
                pools.append({"members": indices.tolist(), "partners": headers})
        return pools

    @classmethod
    def _deserialize_partner(cls, header: Mapping[str, Any], arrays: files.Arrays) -> Any:
        try:
            return cls.from_stored(header, arrays) if "team" in header else rebuild_value(header["description"])
        except LookupError:
            return UnavailablePartner(header["description"], header["noiseless"])

    @classmethod
    def from_stored(cls, header: Mapping[str, Any], arrays: files.Arrays) -> "Team":
        """Deserialize a team.

        Args:
            header: The header that `stored` returned.
            arrays: The arrays that `stored` returned.

        Returns:
            The team.

        Raises:
            LookupError: If the class of a user's form is not defined, or now computes different actions.
        """
        frozen_forms: dict[int, PolicyForm] = {}
        for pool_index, pool in enumerate(header["team"].get("pools", ())):
            partners = [
                cls._deserialize_partner(partner, files.select_by_prefix(f"pool{pool_index}.{index}.", arrays))
                for index, partner in enumerate(pool["partners"])
            ]
            frozen_forms |= dict.fromkeys(pool["members"], Frozen.from_partners(partners))
        architecture = deserialize_architecture(header["team"], frozen_forms)
        team = cls.build(architecture, arrays["genomes"], header["team"]["seed"])
        expected_actions = arrays.get("sample_actions")
        if expected_actions is not None and not np.allclose(
            team._compute_sample_actions(), expected_actions, atol=1e-4
        ):
            raise LookupError(f"{team.architecture} has been edited: the team no longer acts as when it was stored")
        return team

    def to_onnx(self, path: files.PathLike) -> None:
        """Write an ONNX model that computes what `act` does. It needs the package `onnx`.

        The model maps `observations`, of shape (agents, inputs), to `actions`. For recurrent policies it also maps
        `state`, initially zero, to `next_state`. For policies that sample their choices it also takes `chances`:
        uniform random numbers in (0, 1), of shape (agents, outputs).

        Args:
            path: The file to write.

        Raises:
            ValueError: If a member's form is not built in.
        """
        from ccea.policies.onnx_export import build_onnx_model

        files.write_atomically(files.expand_path(path), build_onnx_model(self.architecture, self.genomes))

    def save(self, path: files.PathLike) -> None:
        """Write the team as a NumPy `.npz` archive.

        Args:
            path: The file to write. Missing directories are created.
        """
        files.write_atomically(files.expand_path(path), files.encode_archive("team", *self.stored()))

    @classmethod
    def load(cls, path: files.PathLike) -> "Team":
        """Read a saved team. The file holds no code, so the class of a user's form must already be defined.

        Args:
            path: A file that `save` wrote, in this or an earlier release.

        Returns:
            The team.

        Raises:
            ValueError: If the file is damaged, is from a later release, or holds no team.
        """
        header, arrays = files.read_archive("team", files.expand_path(path))
        try:
            return cls.from_stored(header, arrays)
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{path} holds no valid team ({error})") from None


def _resize_partners(architecture: Architecture, spec: Spec) -> Architecture:
    """Fit each pool of frozen members to `spec` if one of its learned teams has neither 1 nor `spec.agents` members."""
    resized_members = {
        member: member._replace(form=member.form.adapt_to(spec))
        for member in dict.fromkeys(architecture.members)
        if isinstance(member.form, Frozen)
        and any(isinstance(partner, Team) and len(partner) not in (1, spec.agents) for partner in member.form.partners)
    }
    if not resized_members:
        return architecture
    return replace(architecture, members=tuple(resized_members.get(member, member) for member in architecture.members))
