"""The public members of `CCEA` that report its resolved configuration. Training does not use them."""

from functools import cached_property
from typing import Self

from ccea.learners.evolution.config import EvolutionConfig, resolve_config
from ccea.learners.evolution.defaults import choose_auto_values, choose_policy, is_strategy_allowed
from ccea.learners.evolution.options import EvolutionOptions
from ccea.learners.evolution.updates.contract import Update
from ccea.policies.architecture import Architecture
from ccea.policies.contract import Sizes
from ccea.policies.team import Team
from domains import Domain, Spec
from domains.lanes import Integers
from fitness_shaping import Shaping


class ConfigQueries(EvolutionOptions):
    """Read-only queries of the configuration without a domain. Call `suited` first to resolve it for a domain."""

    @cached_property
    def _config(self) -> EvolutionConfig:
        return resolve_config(self)

    def suited(self, domain: Domain, shaping: Shaping) -> Self:
        """Make explicit the settings that depend on the domain and the method.

        Args:
            domain: The task.
            shaping: The credit assignment method.

        Returns:
            A learner whose runs on `domain` equal this learner's, with the values that `"auto"` takes there.
        """
        base_values = choose_auto_values(self, None) | {"teams": self.teams}
        values = choose_auto_values(self, domain.spec, shaping)
        values["teams"] = resolve_config(self, domain.spec, shaping).teams
        changes = {name: value for name, value in values.items() if value != base_values[name]}
        if self.initial is None and (policy := choose_policy(self, domain.spec)) != choose_policy(self, None):
            changes["policy"] = policy
        return self.replace(**changes) if changes else self

    @property
    def chosen_update(self) -> Update:
        """The object that `update` names. A domain may resolve `"auto"` differently; see `suited`."""
        return self._config.update

    @property
    def population_size(self) -> int:
        """The value of `population`, with `"auto"` resolved."""
        return self._config.population_size

    @property
    def episode_count(self) -> int:
        """The value of `episodes`, with `"auto"` resolved."""
        return self._config.episode_count

    @property
    def allows_strategy(self) -> bool:
        """Whether `update` is `"auto"`, and no other setting requires the genetic update."""
        return is_strategy_allowed(self)

    @property
    def shares(self) -> bool:
        """Whether all agents share one population or one policy."""
        return self._config.shares_parameters

    @property
    def ranks_by_fronts(self) -> bool:
        """Whether fitness is the NSGA-II rank over several objectives, instead of their weighted sum."""
        return self._config.ranks_by_fronts

    @property
    def keeps_elite(self) -> bool:
        """Whether the members of the best team survive, and form the first team of each generation."""
        return self._config.keeps_elite

    @property
    def plays_clones(self) -> bool:
        """Whether all members of a team are the same individual."""
        return self._config.uses_clones

    def population_count(self, agents: int) -> int:
        """Count the populations.

        Args:
            agents: The team size.

        Returns:
            1 if all agents are sampled from one population, and otherwise `agents`.
        """
        return self._config.count_populations(agents)

    def teams_per_generation(self, agents: int) -> int:
        """Count the teams of one generation.

        Args:
            agents: The team size.

        Returns:
            The maximum number of teams that one generation evaluates.
        """
        return self._config.count_teams(agents)

    def sharing_groups(self, agents: int, spec: Spec | None) -> Integers:
        """Find which agents share parameters.

        Args:
            agents: The team size.
            spec: The domain's spec, or `None`.

        Returns:
            For each agent, the lowest index of an agent with which it shares.

        Raises:
            ValueError: If `sharing` is `"type"`, and `spec` has no agent types.
        """
        return self._config.find_group_leaders(agents, spec)

    def initial_team(self, agents: int, spec: Spec | None) -> Team:
        """Resize the `initial` team.

        Args:
            agents: The team size.
            spec: The domain's spec, by which each agent type is resized separately, or `None`.

        Returns:
            A team with one member per agent.

        Raises:
            ValueError: If `initial` is `None`.
        """
        return self._config.resize_initial_team(agents, spec)

    def architecture(self, agents: int, sizes: Sizes, spec: Spec | None = None) -> Architecture:
        """Determine each agent's policy form.

        Args:
            agents: The team size.
            sizes: The input and output sizes of an agent.
            spec: The domain's spec, or `None`.

        Returns:
            The architecture of the teams.

        Raises:
            ValueError: If `initial` has other sizes, or agents that share parameters have different forms.
        """
        return resolve_config(self, spec).build_architecture(agents, sizes, spec)

    def search_bytes(self, agents: int, genes: int) -> int:
        """Estimate the memory of a `Search`.

        Args:
            agents: The team size.
            genes: The length of a genome.

        Returns:
            The bytes of the genomes, the update's state, the teams and their fitness.
        """
        return self._config.estimate_search_bytes(agents, genes)

    def check_elite_team(self, agents: int) -> None:
        """Check that a shared population is larger than its elite.

        Args:
            agents: The team size.

        Raises:
            ValueError: If the individuals that always survive would fill the population.
        """
        self._config.check_elite_team(agents)
