"""Do the teams of `split_swarm.py` still split swarms that are three and ten times as large?"""

from operator import attrgetter

import numpy as np
from manual_tables import write_table
from seed_tables import format_mean, format_table
from split_swarm import OUTPUT_DIRECTORY, SEEDS, get_tuned_controller, train_teams
from swarm_tasks import scale_swarm

from ccea import CCEA, EvolutionStrategy, evaluate, rollout
from domains import Controller, Domain
from fitness_shaping import G

SELECTION_SEED, TEST_SEED = 1000, 3000
#: The tenfold swarm has a larger map, and so twice the steps.
THREEFOLD, TENFOLD = scale_swarm(3), scale_swarm(10).replace(steps=500)


def count_served(domain: Domain, teams: list[Controller], seed: int = TEST_SEED, episodes: int = 16) -> np.ndarray:
    """Return each team's mean number of served POIs."""
    return evaluate(domain, teams, episodes=episodes, seed=seed).metrics["served"]


if __name__ == "__main__":
    results, controller, rows = train_teams("Shared policy"), get_tuned_controller("Shared policy"), []
    for domain in (THREEFOLD, TENFOLD):
        teams = [results.result(seed=seed).team.fitted(domain.spec) for seed in SEEDS]
        best_team = teams[count_served(domain, teams, SELECTION_SEED).argmax()]
        strategy = EvolutionStrategy(rate=0.02, extra_rate=0.02)
        learner = CCEA(rollouts=4800, population=16, update=strategy, initial=best_team, validation_episodes=8)
        adapted_team = learner.run(domain, G()).last_team
        served = count_served(domain, [best_team, adapted_team, controller], episodes=64)
        mean_text = format_mean(count_served(domain, teams), 1)
        rows.append([domain.leaders, domain.pois, mean_text, *(f"{value:.1f}" for value in served)])
    header = ["Leaders", "POIs", "Served", "By the best team", "After 4,800 more rollouts", "By `SplittingLeaders`"]
    write_table("studies.md", "swarm_transfer", format_table(header, rows))
    adapted_team.save(OUTPUT_DIRECTORY / "tenfold.npz")
    episodes = sorted((rollout(TENFOLD, adapted_team, seed=seed) for seed in range(9)), key=attrgetter("score"))
    episodes[len(episodes) // 2].animate(OUTPUT_DIRECTORY / "leaders_tenfold.gif", frames=30)
