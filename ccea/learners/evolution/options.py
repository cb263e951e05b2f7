"""The settings of `CCEA`, as the user passes them. `config.py` resolves them for a run."""

from typing import Annotated, Literal

from pydantic import Field, InstanceOf

from ccea.learners.contract import Learner
from ccea.learners.evolution.updates.breeding import INDEX_BITS
from ccea.learners.evolution.updates.cma import CMA
from ccea.learners.evolution.updates.contract import Update
from ccea.learners.evolution.updates.deap import Deap
from ccea.learners.evolution.updates.es import EvolutionStrategy
from ccea.learners.evolution.updates.genetic import BreedingSettings, Genetic
from ccea.learners.evolution.updates.swarm import Swarm
from ccea.policies.contract import PolicyForm
from ccea.policies.dense import HiddenWidths
from ccea.policies.frozen import Pool
from ccea.policies.team import Team
from domains import Controller
from domains.settings import Count, NonNegative, NonNegativeInteger, Number

_UPDATE_CLASSES = {"es": EvolutionStrategy, "cma": CMA, "swarm": Swarm}
#: The values of `sharing` with which all agents share their parameters.
TEAM_WIDE_SHARING = ("population", "policy", "genome")
#: A value that `defaults.py` replaces, depending on the domain's `Spec`.
Auto = Literal["auto"]


class EvolutionOptions(BreedingSettings, Learner):
    """The fields of `CCEA`."""

    #: The number of individuals per population. `"auto"` is 64.
    population: Annotated[Count, Field(ge=2, le=1 << INDEX_BITS)] | Auto = "auto"
    #: One policy form for all agents, a sequence with one per agent, or a dict with one per agent type. The default
    #: is `Attention()` if the domain declares an `EntityLayout`, and otherwise `Dense()`.
    policy: InstanceOf[PolicyForm] | tuple[PolicyForm, ...] | dict[str, PolicyForm] | None = None
    #: The width of each hidden layer. Any value but `"auto"` makes the policy `Dense(hidden, inputs=inputs)`.
    hidden: HiddenWidths | Auto = "auto"
    #: The input transform; see `Dense`. Any value but `"auto"` makes the policy dense.
    inputs: Literal["auto", "raw", "log"] = "auto"
    #: The standard deviation of the initial genes.
    initial_scale: NonNegative = 0.5
    #: A team whose noisy copies are the initial populations. It is resized if necessary, and its forms are the policy.
    initial: Team | None = None
    #: The standard deviation of the noise that is added to the copies of `initial`.
    initial_noise: NonNegative = 0.1
    #: The rule that produces the next generation: an `Update`, or the name of `Genetic`, `EvolutionStrategy`, `CMA` or
    #: `Swarm`. The selection, mutation and crossover settings apply to `"genetic"`. `"auto"` is `"es"` if each episode
    #: is a new task and the other settings allow it, and otherwise `"genetic"`.
    update: Literal["auto", "genetic", "es", "cma", "swarm"] | Update = "auto"
    #: Whether a search that has stagnated alternates with new searches from random genomes, and continues as the best
    #: of them. It needs an update with a centre. `"auto"` is true if `update="auto"` selects the evolution strategy
    #: because each episode is a new task.
    restarts: bool | Auto = "auto"
    #: The number of searches from random genomes with which a run begins. Each gets `start_generations` of the budget,
    #: and the one with the highest mean G continues. It needs an update with a centre.
    starts: Annotated[Count, Field(le=64)] = 1
    #: The number of generations over which each of several `starts` is measured.
    start_generations: Count = 25

    #: The number of training episodes per team, in a stochastic domain. `"auto"` is 1, or 4 for the genetic update if
    #: each episode is a new task.
    episodes: Count | Auto = "auto"
    #: How teams are formed. `"shuffled"` assigns the individuals to random teams. `"best"` evaluates each individual in
    #: the best team so far, and `"hall_of_fame"` also in earlier best teams.
    teams: Literal["shuffled", "best", "hall_of_fame"] = "shuffled"
    #: The number of shuffled teams per individual, or of hall-of-fame teams in addition to the best team.
    evaluations: Count = 1
    #: Whether an individual's fitness is the maximum over its teams, instead of the mean.
    leniency: bool = False
    #: The number of most recent best teams in the hall of fame.
    hall_size: Annotated[Count, Field(ge=2)] = 10
    #: What the agents share. `"population"`: all agents are sampled from one population. `"policy"`: each team consists
    #: of copies of one individual. Under the evolution strategy both mean one mean and separate samples, whereas
    #: `"genome"` forms teams of copies under every update. `"type"`: the agents of each type share one mean of the
    #: strategy. `"auto"` is `"none"`, except under the strategy: there the agents of a type share one `Attention`
    #: policy, and `interchangeable` agents share any policy if `update` is `"auto"`. If all agents then share, it is
    #: `"genome"` under a method that `is_team_reward`, and `"population"` under any other.
    sharing: Literal["auto", "none", "population", "policy", "genome", "type"] = "auto"
    #: The agents that do not evolve. Each index maps to a learned or hand-coded team, whose agent of that index
    #: replaces it, or to a list of teams, from which each episode samples one. Equal lists give the same sample.
    frozen: dict[NonNegativeInteger, Controller | Pool] | None = None

    #: The maximum number of teams on the Pareto front, in a domain with several objectives.
    archive_size: Annotated[Count, Field(ge=2)] = 100
    #: The point from which the hypervolume is measured: the worst value of each objective that still counts. The
    #: default is 0, or 1.1 times the worst value of 64 random teams where that is worse than 0.
    reference_point: tuple[Number, ...] | None = None

    #: The series to record in `Result.traces`: `"mean"` (G of all teams), `"diversity"` (each population's standard
    #: deviation per gene), `"credit"` (each agent's mean fitness), or a metric of the domain, for the best team so far.
    traces: tuple[str, ...] = ()


def build_update(update: str | Update, options: EvolutionOptions) -> Update:
    """Return the object that `update` names. `"genetic"` takes its settings from `options`."""
    if isinstance(update, Update):
        return update
    if update != "genetic":
        return _UPDATE_CLASSES[update]()
    names = BreedingSettings.model_fields.keys() - BreedingSettings.unused(options).keys()
    update_class = Deap if options.uses_deap else Genetic
    return update_class(**{name: getattr(options, name) for name in names})
