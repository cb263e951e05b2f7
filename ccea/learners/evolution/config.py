"""The resolved configuration of an evolution run. It is all that `EvolutionTrial` and `Search` read."""

from dataclasses import dataclass

import numpy as np

from ccea.learners.evolution.defaults import choose_auto_values, choose_policy, fit_initial_team
from ccea.learners.evolution.options import TEAM_WIDE_SHARING, EvolutionOptions, build_update
from ccea.learners.evolution.roster import list_evolving_agents
from ccea.learners.evolution.updates.contract import Update
from ccea.policies.architecture import Architecture, Forms
from ccea.policies.contract import Sizes
from ccea.policies.frozen import Frozen
from ccea.policies.team import Team
from domains import Spec
from domains.lanes import WIDTH, Integers
from fitness_shaping import Shaping
from fitness_shaping.contract import ALL_AGENTS


@dataclass(frozen=True)
class EvolutionConfig:
    """The settings of `CCEA` with no `"auto"` left, reconciled with the update. `resolve_config` creates it.

    A field without a comment has the meaning of the `CCEA` setting of the same name.
    """

    update: Update
    #: The number of individuals per population.
    population_size: int
    #: The number of training episodes per team, in a stochastic domain.
    episode_count: int
    teams: str
    evaluations: int
    leniency: bool
    #: The number of best teams that are stored: 1 without a hall of fame.
    hall_size: int
    sharing: str
    restarts: bool
    start_count: int
    start_generations: int
    #: The policy forms. They are ignored if there is an `initial` team.
    policy: Forms
    #: The form of each frozen agent, by index. With a `spec`, `agents` below counts only the others.
    frozen: dict[int, Frozen]
    initial: Team | None
    initial_scale: float
    initial_noise: float
    archive_size: int
    reference_point: tuple[float, ...] | None
    traces: tuple[str, ...]
    #: Whether all agents share their parameters: one population, or one mean of the update.
    shares_parameters: bool
    #: Whether all agents are sampled from a single population.
    has_single_population: bool
    #: Whether all members of a team are the same individual.
    uses_clones: bool
    #: Whether the members of the best team survive, and form the first team of each generation.
    keeps_elite: bool
    #: Whether fitness is the NSGA-II rank over several objectives, instead of their weighted sum.
    ranks_by_fronts: bool

    def __post_init__(self) -> None:
        if self.uses_clones and self.teams != "shuffled":
            raise ValueError(
                f"sharing={self.sharing!r} forms each team from one individual, so teams must be 'shuffled'; got "
                f"{self.teams!r}. CLEAN implies teams='best'"
            )
        if self.sharing == "type" and not self.update.supports_type_sharing:
            raise ValueError(
                f"sharing='type' needs the evolution strategy; got {self.update!r}. Leave update and the genetic "
                f"settings at their defaults"
            )
        if self.teams == "best" and self.evaluations > 1:
            raise ValueError(
                f"evaluations must be 1 with teams='best', which CLEAN implies, since each would repeat the same "
                f"team; got {self.evaluations}. Increase episodes instead"
            )
        if self.update.paired and self.population_size % 2:
            raise ValueError(f"population must be even, since {self.update!r} uses pairs; got {self.population_size}")
        self.update.check(self.population_size)

    @property
    def suspends_runs(self) -> bool:
        """Whether the search may hold a suspended run beside the active one."""
        return self.restarts or self.start_count > 1

    def count_evolving_agents(self, spec: Spec) -> int:
        """Return the number of the domain's agents that are not frozen."""
        return len(list_evolving_agents(spec.agents, self.frozen))

    def count_populations(self, agents: int) -> int:
        """Return the number of populations for a team of `agents` members."""
        return 1 if self.has_single_population else agents

    def count_teams(self, agents: int) -> int:
        """Return the maximum number of teams that one generation evaluates."""
        if self.teams == "shuffled":
            return self.evaluations * self.population_size
        partner_team_count = 1 if self.teams == "best" else 1 + self.evaluations
        return partner_team_count * agents * self.population_size

    def find_group_leaders(self, agents: int, spec: Spec | None) -> Integers:
        """Return, for each agent, the lowest index of an agent with which it shares parameters."""
        if self.sharing != "type":
            return np.zeros(agents, np.int64) if self.shares_parameters else np.arange(agents)
        if spec is None or not spec.types:
            raise ValueError("sharing='type' needs a domain whose agents have types; got none")
        types = [spec.types[agent] for agent in list_evolving_agents(spec.agents, self.frozen)]
        return np.array([types.index(name) for name in types])

    def resize_initial_team(self, agents: int, spec: Spec | None) -> Team:
        """Return `initial` with one member per agent."""
        if self.initial is None:
            raise ValueError("initial must be a team; got None")
        return self.initial.resized(agents) if spec is None else fit_initial_team(self.initial, spec, self.frozen)

    def build_architecture(self, agents: int, sizes: Sizes, spec: Spec | None) -> Architecture:
        """Return the architecture of the teams. `spec` is `None` if there is no domain."""
        if self.initial is None and self.frozen and spec:
            full_architecture = Architecture.from_forms(self.policy, sizes, spec.agents, spec)
            evolving_agents = list_evolving_agents(spec.agents, self.frozen)
            architecture = Architecture.from_members([full_architecture.get_member(agent) for agent in evolving_agents])
        elif self.initial is None:
            architecture = Architecture.from_forms(self.policy, sizes, agents, spec)
        else:
            architecture = self.resize_initial_team(agents, spec).architecture.bind_to(spec)
        if architecture.sizes != sizes:
            raise ValueError(
                f"initial must be a team with {sizes.inputs} inputs, {sizes.outputs} outputs and "
                f"discrete={sizes.discrete}; got {self.initial!r}"
            )
        for agent, leader in enumerate(self.find_group_leaders(agents, spec).tolist()):
            if architecture.get_member(agent) != architecture.get_member(leader):
                raise ValueError(
                    f"with sharing={self.sharing!r}, agents {leader} and {agent} must have the same form of policy; "
                    f"got {architecture.get_member(leader).form!r} and {architecture.get_member(agent).form!r}"
                )
        return architecture

    def estimate_search_bytes(self, agents: int, genes: int) -> int:
        """Return the bytes of the genomes, the update's state, the teams, their fitness and one block's weights."""
        population_count = self.count_populations(agents)
        individual_count = population_count * self.population_size
        row_count = individual_count + agents * (self.hall_size + 1 + 2 * WIDTH)
        row_count += self.population_size if "diversity" in self.traces else 0
        row_count += self.suspends_runs * individual_count
        update_bytes = self.update.memory_bytes(population_count, self.population_size, genes)
        update_bytes *= 1 + self.suspends_runs
        fitness_count = individual_count + agents * self.count_teams(agents) * self.episode_count
        return 4 * row_count * genes + update_bytes + 32 * fitness_count

    def check_elite_team(self, agents: int) -> None:
        """Raise `ValueError` if the individuals that always survive would fill a shared population."""
        protected_count = agents + self.update.guaranteed_survivors
        if self.keeps_elite and self.sharing == "population" and protected_count >= self.population_size:
            raise ValueError(
                f"with sharing='population', population must exceed the elite team and the elites, {protected_count} "
                f"individuals; got {self.population_size}. Increase population, or set elite_team=False"
            )


def resolve_config(
    options: EvolutionOptions, spec: Spec | None = None, shaping: Shaping | None = None
) -> EvolutionConfig:
    """Resolve `options` for a domain's `spec` and a shaping method, or for a run without either.

    Raises:
        ValueError: If the resolved settings contradict each other.
    """
    values = choose_auto_values(options, spec, shaping)
    update, sharing, teams = build_update(values["update"], options), values["sharing"], options.teams
    if teams == "shuffled" and spec and shaping and ALL_AGENTS not in shaping.explorers(spec.agents):
        teams = "best"  # the method lets one agent explore at a time, as CLEAN does
    shares_parameters = sharing in TEAM_WIDE_SHARING
    has_single_population = sharing == "genome" or (shares_parameters and not update.samples_each_agent)
    return EvolutionConfig(
        update=update,
        population_size=values["population"],
        episode_count=values["episodes"],
        teams=teams,
        evaluations=options.evaluations,
        leniency=options.leniency,
        hall_size=options.hall_size if teams == "hall_of_fame" else 1,
        sharing=sharing,
        restarts=values["restarts"],
        start_count=options.starts,
        start_generations=options.start_generations,
        policy=choose_policy(options, spec),
        frozen={agent: Frozen.from_partners(partners) for agent, partners in (options.frozen or {}).items()},
        initial=options.initial,
        initial_scale=options.initial_scale,
        initial_noise=options.initial_noise,
        archive_size=options.archive_size,
        reference_point=options.reference_point,
        traces=options.traces,
        shares_parameters=shares_parameters,
        has_single_population=has_single_population,
        uses_clones=has_single_population and sharing != "population",
        keeps_elite=update.keeps_elite and teams == "shuffled",
        ranks_by_fronts=options.selection == "nsga2" or update.ranks_by_fronts,
    )
