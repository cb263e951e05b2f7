"""The values of the `CCEA` settings that are left at `"auto"`.

The rule: the policy is `Attention` where the domain declares an `EntityLayout`, and the update is the evolution
strategy with restarts where each episode is a new task; under that strategy, agents that are alike share parameters,
and also their samples if the method gives them all the team's score.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ccea.learners.evolution.options import TEAM_WIDE_SHARING, EvolutionOptions, build_update
from ccea.learners.evolution.roster import list_evolving_agents
from ccea.learners.evolution.updates.genetic import BreedingSettings
from ccea.policies.architecture import Architecture, Forms
from ccea.policies.attention.form import Attention
from ccea.policies.dense import Dense
from ccea.policies.frozen import Frozen
from ccea.policies.team import Team
from domains import EntityLayout, Spec
from fitness_shaping import Shaping

#: For a single task, with or without noise, and for `CCEA.start`.
_BASE_VALUES: dict[str, Any] = {
    "update": "genetic",
    "population": 64,
    "episodes": 1,
    "sharing": "none",
    "restarts": False,
}
#: Selection by fitness in a single new task would mostly select easy tasks, so it averages this many.
_EPISODES_FOR_SELECTION = 4


def choose_policy(options: EvolutionOptions, spec: Spec | None) -> Forms:
    """Return `options.policy`, or the default form. `hidden` and `inputs` are settings of `Dense`, and select it."""
    if options.policy is not None:
        return options.policy
    if options.hidden != "auto":
        return Dense(hidden=options.hidden, inputs=options.inputs)
    if spec and spec.entities and options.inputs == "auto" and not _shares_across_layouts(options, spec):
        return Attention()
    return Dense(inputs=options.inputs)


def _shares_across_layouts(options: EvolutionOptions, spec: Spec) -> bool:
    """Return whether `sharing` gives one genome to agents with different layouts, which `Attention` cannot do."""
    if options.sharing not in TEAM_WIDE_SHARING or not isinstance(spec.entities, tuple):
        return False
    return len({spec.entities[agent] for agent in list_evolving_agents(spec.agents, options.frozen)}) > 1


def fit_initial_team(team: Team, spec: Spec, frozen: Mapping[int, object] | None) -> Team:
    """Return one member of `team` per evolving agent. `team` is a whole team, or has only the evolving agents."""
    agents = list_evolving_agents(spec.agents, frozen)
    if frozen and len(team) == len(agents):
        team = team.of_members(np.searchsorted(agents, np.arange(spec.agents)).clip(max=len(agents) - 1))
        team = Team.build(
            Architecture.from_members(team.architecture.members, (), team.architecture.schema), team.genomes
        )
    team = team.fitted(spec).of_members(agents) if frozen else team.fitted(spec)
    if any(isinstance(form, Frozen) for form in team.forms):
        raise ValueError(f"initial must have a learned member for each agent that is not in frozen; got {team!r}")
    return team


def choose_auto_values(options: EvolutionOptions, spec: Spec | None, shaping: Shaping | None = None) -> dict[str, Any]:
    """Return `update`, `population`, `episodes`, `sharing` and `restarts`, with each `"auto"` replaced by a value.

    Args:
        options: The user's settings. Those that are not `"auto"` are returned unchanged.
        spec: The domain's spec, or `None` if there is no domain.
        shaping: The credit assignment method, or `None` if it is unknown.
    """
    explicit_values = {name: value for name in _BASE_VALUES if (value := getattr(options, name)) != "auto"}
    values = dict(_BASE_VALUES)
    if options.sharing == "type" and not BreedingSettings.model_fields.keys() & options.changed():
        values["update"] = "es"
    if spec is None:
        return values | explicit_values
    has_sampled_partners = any(isinstance(pool, tuple) and len(pool) > 1 for pool in (options.frozen or {}).values())
    has_new_tasks = (spec.stochastic and spec.varied) or has_sampled_partners
    if has_new_tasks and is_strategy_allowed(options):
        values |= {"update": "es", "restarts": True}
    update = build_update((values | explicit_values)["update"], options)
    if has_new_tasks and update.selects_survivors:
        values["episodes"] = _EPISODES_FOR_SELECTION
    if update.supports_type_sharing:
        values["sharing"] = _choose_sharing(options, spec)
    if values["sharing"] == "population" and options.teams == "shuffled" and shaping and shaping.is_team_reward:
        values["sharing"] = "genome"
    return values | explicit_values


def is_strategy_allowed(options: EvolutionOptions) -> bool:
    """Return whether `update` is `"auto"`, and no other setting requires the genetic update."""
    return (
        options.update == "auto"
        and not {*BreedingSettings.model_fields, "leniency", "hall_size"} & options.changed().keys()
        and (options.population == "auto" or options.population % 2 == 0)
        and options.sharing not in ("population", "policy")
    )


def _choose_sharing(options: EvolutionOptions, spec: Spec) -> str:
    """Share among agents that are alike: `interchangeable` ones, and those of one type under one `Attention` form."""
    team = options.initial and fit_initial_team(options.initial, spec, options.frozen)
    forms = team.forms if team else [choose_policy(options, spec)]
    if isinstance(forms[0], tuple | dict) or any(form != forms[0] for form in forms):
        return "none"
    has_one_layout = isinstance(forms[0], Attention) and isinstance(forms[0].layout or spec.entities, EntityLayout)
    if not has_one_layout and not (spec.interchangeable and options.update == "auto"):
        return "none"
    types = [spec.types[agent] if spec.types else "" for agent in list_evolving_agents(spec.agents, options.frozen)]
    group_leaders = [types.index(name) for name in types]
    if team and not np.array_equal(team.genomes, team.genomes[group_leaders]):
        return "none"
    return "type" if len(spec.type_names) > 1 else "population"
