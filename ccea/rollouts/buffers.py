"""`RolloutBuffers`: the simulators behind a batch, and their reuse across calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from ccea.policies.architecture import Architecture
from ccea.policies.team import Team
from ccea.rollouts.arguments import check_record_size
from ccea.rollouts.buffer_cache import BufferCache
from ccea.rollouts.experience import ExperienceRecorder
from domains import Controller, Domain, checking
from domains.contract import Policy, Potential, World
from domains.engine.fault_checks import has_user_code
from domains.engine.simulation import Simulator
from domains.engine.streams import check_seed
from domains.lanes import WIDTH, Floats
from domains.settings import deep_equal

#: Buffers whose paths take more bytes than this are released after use.
_MAX_CACHED_PATH_BYTES = 4 << 20


class RolloutBuffers:
    """Simulators for up to `capacity` rollouts of one world, and for their counterfactuals. Not thread-safe.

    Args:
        domain: The task.
        seed: The seed of the trial.
        capacity: The maximum number of rollouts.
        world: `domain.world(seed)`, if it has already been built.
        steps: The length of the records; by default the domain's horizon.
    """

    def __init__(
        self, domain: Domain, seed: int, capacity: int, world: World | None = None, steps: int | None = None
    ) -> None:
        checking.ensure_checked(domain)
        self.domain, self.seed = domain, seed
        self.simulator = Simulator(domain, domain.world(seed) if world is None else world, capacity, steps)
        self._next_check_generation = 0
        self._is_agent_credit_checked = False
        self._cached_policy: tuple[Floats, Architecture, Policy] | None = None
        self._edit_simulators: BufferCache[Simulator] = BufferCache(capacity=16)
        self._potentials: dict[str | None, Potential] = {}

    @property
    def records(self) -> Simulator:
        """The simulator that holds whole episodes."""
        return self.simulator

    @cached_property
    def replay_simulator(self) -> Simulator:
        """The simulator for re-simulated episodes, which must not overwrite the original records."""
        return Simulator(self.domain, self.simulator.world, self.simulator.capacity)

    @cached_property
    def has_same_world_as_next_seed(self) -> bool:
        """Whether `seed + 1` gives an equal world."""
        return deep_equal(self.simulator.world, self.domain.world(self.seed + 1))

    @cached_property
    def experience_buffers(self) -> tuple[Floats, Floats]:
        """Arrays for observations and actions: each (capacity rounded up to whole blocks, steps, agents * size)."""
        spec, row_count = self.simulator.spec, WIDTH * len(self.simulator.trajectories.path)
        shape = row_count, self.simulator.steps
        observations = np.zeros((*shape, spec.agents * spec.inputs), np.float32)
        return observations, np.zeros((*shape, spec.agents * spec.actions), np.float32)

    def make_experience_recorder(self, policy: Policy) -> Policy:
        """Return a policy that acts as `policy` does, and fills `experience_buffers`."""
        return ExperienceRecorder(policy, *self.experience_buffers, np.zeros(1, np.int64))

    def get_edit_simulator(self, inserted_types: tuple[str, ...]) -> Simulator:
        """Return a simulator for edited records, with one additional body for each of `inserted_types`."""

        def create_simulator() -> Simulator:
            domain = self.domain.with_bodies(inserted_types) if inserted_types else self.domain
            return Simulator(domain, domain.world(self.seed), self.simulator.capacity, self.simulator.steps)

        return self._edit_simulators.get_or_create(inserted_types, create_simulator)

    def get_team_policy(self, team: Controller) -> Policy:
        """Return the kernels of `team`. Those of built-in policy forms are cached, and read the genomes in place."""
        if not isinstance(team, Team) or any(has_user_code(member.form) for member in team.architecture.members):
            return team.policy(self.domain)
        cached = self._cached_policy
        if cached is None or cached[0] is not team.genomes or cached[1] is not team.architecture:
            cached = self._cached_policy = team.genomes, team.architecture, team.policy(self.domain)
        return cached[2]

    def get_potential(self, name: str | None) -> Potential:
        """Return the domain's potential called `name`, or its first one for `None`."""
        if name not in self._potentials:
            factories = self.domain.potentials(self.seed)
            self._potentials[name] = factories[next(iter(factories)) if name is None else name]()
        return self._potentials[name]

    def drop_edited_code(self) -> None:
        """Discard compiled entry points whose kernels or constants have changed since the previous call."""
        self._edit_simulators.clear()
        self.simulator.entry_cache.discard_stale_entries()
        if "replay_simulator" in vars(self):
            self.replay_simulator.entry_cache.discard_stale_entries()

    def check_counterfactuals(self, generation: int, of_agents: bool, teams: Policy | None) -> None:
        """Check that a user-defined domain honours presences, at exponentially spaced generations.

        The check is repeated because trained teams reach states that random ones do not.

        Args:
            generation: The current generation.
            of_agents: Whether the counterfactual removes agents, as opposed to other bodies only.
            teams: The current teams' policy, if it can be simulated again without side effects.
        """
        if not self.simulator.checks_outputs:
            return
        if generation >= self._next_check_generation:
            self._next_check_generation, spec = 2 * generation + 1, self.simulator.spec
            checking.check_removal(self.records, range(spec.agents) if spec.direct else spec.influenced)
            if of_agents and teams is not None:
                checking.check_agent_removal(self.domain, self.seed, teams)
        if of_agents and not self._is_agent_credit_checked:
            checking.ensure_agent_removal_checked(self.domain)
            self._is_agent_credit_checked = True


_idle_buffers: BufferCache[RolloutBuffers] = BufferCache(capacity=4)


@contextmanager
def reuse_buffers(domain: Domain, seed: int, capacity: int = 1, steps: int | None = None) -> Iterator[RolloutBuffers]:
    """Provide buffers for exclusive use, from an earlier call if possible.

    A user-defined domain always gets new buffers, because it may read a file that has changed.
    """
    seed = check_seed(seed)
    key = id(domain), seed, capacity, steps  # cached buffers keep the domain alive, so its id stays unique
    if buffers := _idle_buffers.take(key):
        buffers.drop_edited_code()
    else:
        check_record_size(domain)
        buffers = RolloutBuffers(domain, seed, capacity, steps=steps)
    yield buffers
    if not buffers.simulator.checks_outputs and buffers.simulator.trajectories.path.nbytes <= _MAX_CACHED_PATH_BYTES:
        _idle_buffers.put(key, buffers)
