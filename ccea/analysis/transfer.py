"""Evaluation of the teams of stored trials on other domains, or in cross-play."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ccea.analysis.cross_play import group_seeds, has_map_per_seed, mix_teams
from ccea.policies.architecture import Architecture
from ccea.policies.team import Team
from ccea.policies.team_policy import make_team_policy
from ccea.rollouts.arguments import check_domain_and_shaping, check_record_size
from ccea.rollouts.evaluation import evaluate
from ccea.rollouts.evaluator import Evaluator
from ccea.storage.directory import TrialKey, TrialRecord
from ccea.storage.manifest import Variant, make_manifest_entry
from domains import Domain
from domains.engine.fault_checks import has_user_code
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.settings import deep_equal
from fitness_shaping import G

#: G and the metrics of one team.
_Measures = tuple[float, dict[str, float]]
#: These bound the memory of one batch: its number of teams, and of teams * episodes * agents.
_MAX_BATCH_TEAMS, _MAX_BATCH_VALUES = 256, 10**7


def _load_teams(results: Any) -> dict[TrialKey, Any]:
    """Return the finished trials' teams. Parsing an architecture is slow, so equal consecutive ones are shared."""
    teams: dict[TrialKey, Any] = {}
    previous_header, architecture = None, None
    for key in results.keys:
        if results.status(key) != "finished":
            continue
        outcome = results.outcomes[key]
        team_header = {name: value for name, value in outcome.header.get("team", {}).items() if name != "seed"}
        if architecture and team_header == previous_header and "sample_actions" not in outcome.arrays:
            teams[key] = Team.build(architecture, outcome.arrays["genomes"], key.seed)
            continue
        if (team := results.team_of(key)) is None:
            raise LookupError(f"the team of {key} is not stored, or needs user-defined code: select the other trials")
        teams[key], previous_header = team, team_header
        architecture = team.architecture if "members" in team_header else None
    return teams


def _evaluate_batch(domain: Domain, teams: dict[TrialKey, Team], episodes: int) -> dict[TrialKey, _Measures]:
    """Evaluate teams with the same architecture and world, each on the test episodes of its seed."""
    first_key, first_team = next(iter(teams.items()))
    architecture = first_team.architecture
    episodes = episodes if domain.spec.stochastic or not first_team.noiseless else 1
    genomes = np.concatenate([team.genomes for team in teams.values()])
    members = np.arange(len(genomes)).reshape(len(teams), -1)
    episode_keys = np.array([EpisodeKeyStream(key.seed, Purpose.TEST).generate_keys(episodes) for key in teams])
    evaluator = Evaluator(
        domain, G(), first_key.seed, partial(make_team_policy, architecture, genomes, domain=domain), episode_keys.size
    )
    outcomes = evaluator.evaluate(members, episode_keys, shaped=False, metrics=True)
    scores = domain.combine(outcomes.scores).tolist()
    return {
        key: (scores[row], {name: float(values[row]) for name, values in outcomes.metrics.items()})
        for row, key in enumerate(teams)
    }


def _measure_teams(domain: Domain, teams: dict[TrialKey, Any], episodes: int) -> dict[TrialKey, _Measures]:
    has_one_world = not has_user_code(domain) and deep_equal(domain.world(0), domain.world(1))
    batch_size = min(max(_MAX_BATCH_VALUES // (episodes * domain.spec.agents), 1), _MAX_BATCH_TEAMS)
    batches: dict[tuple[Architecture, int, int], dict[TrialKey, Team]] = defaultdict(dict)
    measures = {}
    for index, (key, team) in enumerate(teams.items()):
        if isinstance(team, Team):
            team.architecture.check(domain, len(team))
            batches[team.architecture, 0 if has_one_world else key.seed, index // batch_size][key] = team
        else:
            evaluation = evaluate(domain, [team], episodes=episodes, seed=key.seed)
            metrics = {name: float(values[0]) for name, values in evaluation.metrics.items()}
            measures[key] = float(evaluation.scores[0]), metrics
    for batch in batches.values():
        measures |= _evaluate_batch(domain, batch, episodes)
    return measures


def _make_test_outcome(training_outcome: TrialRecord, team: Any, measures: _Measures) -> TrialRecord:
    """Return an outcome with the costs of training, and a curve that is NaN except for the test score at its end."""
    score, metrics = measures
    curve = np.full(training_outcome.generations, np.nan)
    curve[-1] = score
    costs = {name: training_outcome.arrays[name] for name in ("rollouts", "seconds")}
    return TrialRecord({"metrics": metrics, "evaluated_team": team}, {"curve": curve, **costs})


def _check_cross_play_maps(results: Any, source: str, target: Domain, seeds: list[int]) -> None:
    """Refuse to test on each seed's own map: only the members from the other seed would be on an unseen map."""
    with suppress(LookupError):  # a user-defined source cannot be rebuilt, and may have a map per seed
        if not has_map_per_seed(results.domain(source), seeds):
            return
    if has_map_per_seed(target, seeds):
        raise ValueError(
            f"cross_play needs the same map for all seeds, but {source!r} has a map per seed, so the scores would "
            f"measure the change of map. Train with a fixed layout_seed, or pass domains with randomize=True and "
            f"compare with evaluate on them"
        )


def evaluate_stored_teams(results: Any, domains: dict[str, Variant] | None, episodes: int, cross_play: bool) -> Any:
    """Return the `Results` of `evaluate` or `cross_play`. If `domains` is `None`, the training domains are used."""
    all_teams = _load_teams(results)
    sources = list(dict.fromkeys(key.domain for key in results.keys))
    entries, target_domains, outcomes = {}, {}, {}
    for source in sources:
        source_entry = results.manifest["domain"][source]
        keys = [key for key in results.keys if key.domain == source]
        teams = {key: all_teams[key] for key in keys if key in all_teams}
        provenance = {"trained_on": source_entry.get("trained_on", source)}
        if "seed_groups" in source_entry:  # the teams are already mixed
            provenance["seed_groups"] = source_entry["seed_groups"]
        elif cross_play:
            provenance["seed_groups"] = group_seeds(key.seed for key in keys)
            teams = mix_teams(teams, provenance["seed_groups"])
        for name, variant in (domains or {source: Variant(results.domain(source))}).items():
            target, spec = variant.value, variant.value.spec
            check_domain_and_shaping(target, G())
            check_record_size(target)
            if "seed_groups" in provenance:
                _check_cross_play_maps(results, source, target, list(provenance["seed_groups"]))
            label = f"{name}, trained on {source}" if domains and len(sources) > 1 else name
            entries[label], target_domains[label] = make_manifest_entry(variant) | provenance, target
            resized = {key: team.fitted(spec) if isinstance(team, Team) else team for key, team in teams.items()}
            measures = _measure_teams(target, resized, episodes)
            for key in keys:
                outcomes[key._replace(domain=label)] = (
                    _make_test_outcome(results.outcomes[key], resized[key], measures[key]) if key in resized else None
                )
    test_results = results.relabel().only([]).with_trials({"domain": entries}, outcomes)
    test_results.known_domains = target_domains
    return test_results
