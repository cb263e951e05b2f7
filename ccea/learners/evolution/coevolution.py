"""The learner `CCEA`: it validates its settings, resolves them, and creates a trial or a search."""

from typing import Self

import numpy as np
from pydantic import model_validator

from ccea.learners.evolution.config import resolve_config
from ccea.learners.evolution.config_queries import ConfigQueries
from ccea.learners.evolution.generation import EvolutionTrial, format_clone_fitness_error
from ccea.learners.evolution.roster import Roster
from ccea.learners.evolution.search import Search
from ccea.learners.evolution.updates.genetic import BreedingSettings
from ccea.policies.contract import Sizes
from ccea.policies.team import Team
from ccea.rollouts.evaluator import estimate_shaping_bytes
from domains import Domain
from domains.engine.buffers import compute_block_bytes
from domains.engine.streams import check_seed
from domains.lanes import WIDTH
from domains.settings import suggest_choice
from domains.validation import check_integer
from fitness_shaping import Shaping


class CCEA(ConfigQueries):
    """A cooperative coevolutionary algorithm (Potter and De Jong, 1994), with one population per agent.

    Each generation forms teams of individuals, evaluates them, and updates each population by its shaped fitness. The
    best team is always selected by G. Call `run` to train on a domain, or `start` for an ask-and-tell loop.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import D
        >>> learner = ccea.CCEA(generations=10, population=16)
        >>> result = learner.run(RoverDomain(rovers=2, steps=5), D(), progress=False)
        >>> result.rollouts[-1].item()
        160
    """

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        _ = self._config  # resolving raises ValueError for contradictory settings
        return self

    def unused(self) -> dict[str, str]:
        """Return the settings that have no effect given the others, each with the reason. See `Settings.unused`."""
        reasons, config = super().unused(), self._config
        if self.update not in ("auto", "genetic"):
            # Any update can rank by Pareto fronts, and one without an elite team agrees with elite_team=False.
            is_allowed = {"selection": self.selection == "nsga2", "elite_team": not config.update.keeps_elite}
            genetic_names = [name for name in BreedingSettings.model_fields if not is_allowed.get(name)]
            reasons |= dict.fromkeys(genetic_names, f"with update={self.update!r}")
        if self.teams != "hall_of_fame":
            reasons["hall_size"] = "without teams='hall_of_fame'"
            if self.evaluations == 1 and (config.uses_clones or not config.has_single_population):
                reasons["leniency"] = "when each individual is evaluated in one team"
        if self.starts == 1:
            reasons["start_generations"] = "with one start"
        if self.policy is not None:
            reasons["hidden"] = reasons["inputs"] = "when policy is set"
        if self.initial is None:
            reasons["initial_noise"] = "without an initial team"
            return reasons
        reasons["initial_scale"] = "with an initial team"
        forms = self.initial.forms
        if any(getattr(form, "hidden", None) != self.hidden for form in forms):
            reasons["hidden"] = "with an initial team, whose layers are used"
        if any(getattr(form, "inputs", None) != self.inputs for form in forms):
            reasons["inputs"] = "with an initial team, whose input transform is used"
        if self.policy not in (forms[0], tuple(forms)):
            reasons["policy"] = "with an initial team, whose forms are used"
        return reasons

    def starting_from(self, team: Team) -> Self:
        """Copy the learner, with `team` as its initial team.

        Args:
            team: The new value of `initial`.

        Returns:
            A copy without `hidden`, `inputs`, `policy` and `initial_scale`, which the team determines.
        """
        names = self.model_fields_set - {"hidden", "inputs", "policy", "initial_scale"}
        settings = {name: getattr(self, name) for name in names}
        settings["initial"] = team
        return type(self)(**settings)

    def start(self, agents: int, inputs: int, outputs: int, *, discrete: bool = False, seed: int = 0) -> Search:
        """Create an ask-and-tell search, for teams that you evaluate yourself.

        Args:
            agents: The team size.
            inputs: The length of an agent's observation.
            outputs: The length of an agent's action, or the number of choices if `discrete`.
            discrete: Whether an action is the index of a choice.
            seed: The seed of all random streams.

        Returns:
            A `Search` at generation 0.

        Raises:
            ValueError: If a size is out of range or contradicts the settings, or `memory_limit` is too low.
        """
        counts = {"agents": agents, "inputs": inputs, "outputs": outputs}
        agents, inputs, outputs = (check_integer(name, value, 1, 10**6) for name, value in counts.items())
        config = self._config
        if config.frozen:
            raise ValueError("frozen needs a domain, so start cannot use it; start a search for the other agents only")
        architecture = config.build_architecture(agents, Sizes(inputs, outputs, bool(discrete)), None)
        self.check_memory({"the populations": config.estimate_search_bytes(agents, architecture.genes)})
        config.check_elite_team(agents)
        return Search(config, agents, architecture, check_seed(seed))

    def trial(self, domain: Domain, shaping: Shaping, seed: int, threads: int = 1) -> EvolutionTrial:
        """Resolve the settings for `domain` and `shaping`, and create a trial. See `Learner.trial`."""
        return EvolutionTrial(self, resolve_config(self, domain.spec, shaping), domain, shaping, seed, threads)

    def check(self, domain: Domain, shaping: Shaping, threads: int = 1) -> None:
        """Check also the traces, the objectives, the sharing and the policy forms. See `Learner.check`."""
        super().check(domain, shaping, threads)
        spec = domain.spec
        config, is_multi_objective = resolve_config(self, spec, shaping), len(spec.objectives) > 1
        trace_names = ("mean", "diversity", "credit", *spec.metrics)
        for name in config.traces:
            if name not in trace_names:
                raise ValueError(f"traces has the unknown name {name!r}; {suggest_choice(name, trace_names)}")
        if shaping.only_stepwise:
            raise ValueError(f"{shaping!r} does not suit evolution: {shaping.only_stepwise}")
        if config.ranks_by_fronts and not is_multi_objective:
            raise ValueError(f"selection='nsga2' needs several objectives; this {type(domain).__name__} has one")
        point = config.reference_point
        if point is not None and not (is_multi_objective and len(point) == len(spec.objectives)):
            raise ValueError(
                f"reference_point needs several objectives and one value for each; got {point} for the objectives "
                f"{spec.objectives}"
            )
        agent_count = config.count_evolving_agents(spec)
        if config.uses_clones and agent_count > 1 and shaping.mean_follows_g is False:
            raise ValueError(format_clone_fitness_error(config.sharing, shaping))
        architecture = config.build_architecture(agent_count, Sizes.of(spec), spec)
        roster = Roster(architecture, config.frozen, spec)
        roster.architecture.check(domain, spec.agents)
        if config.frozen:  # building the kernels checks the partners
            roster.build_team(np.zeros((agent_count, architecture.genes), np.float32), 0).policy(domain)
        config.check_elite_team(agent_count)

    def memory_needs(self, domain: Domain, shaping: Shaping, threads: int = 1) -> dict[str, int]:
        """Return the bytes of the populations, the front, the rollouts and the method. See `Learner.memory_needs`."""
        spec = domain.spec
        config = resolve_config(self, spec, shaping)
        agent_count = config.count_evolving_agents(spec)
        row_count = config.count_teams(agent_count) * config.episode_count * len(spec.objectives)
        genes = config.build_architecture(agent_count, Sizes.of(spec), spec).genes
        team_bytes = 4 * spec.agents * genes
        thread_bytes = 2 * compute_block_bytes(domain) + WIDTH * (team_bytes + 4 * spec.agents * spec.inputs)
        return {
            "the populations": config.estimate_search_bytes(agent_count, genes),
            "the Pareto front": 3 * config.archive_size * team_bytes if len(spec.objectives) > 1 else 0,
            "the rollouts": threads * thread_bytes + 8 * (self.validation_episodes + self.test_episodes),
            shaping.label: threads * estimate_shaping_bytes(domain, shaping, WIDTH)
            + shaping.estimate_generation_bytes(spec, row_count),
        }

    def checkpoint_bytes(self, domain: Domain, shaping: Shaping) -> int:
        """Return the bytes of the populations, the front and the method's memory. See `Learner.checkpoint_bytes`."""
        needs = self.memory_needs(domain, shaping)
        return needs["the populations"] + needs["the Pareto front"] + shaping.working_bytes(domain.spec, 0, 0)
