"""Can leaders learn from scratch to split a swarm among coupled POIs, and to hold it there?"""

import json
from pathlib import Path

from controller_tuning import tune_controller
from manual_tables import write_table
from seed_tables import format_mean, format_table
from swarm_tasks import SWARM, make_learner

from ccea import Attention, Campaign, EvolutionStrategy, Results, evaluate, rollout
from domains import SplittingLeaders
from fitness_shaping import G

OUTPUT_DIRECTORY = Path("results/split_swarm")
SEEDS, TEST_EPISODES = range(20, 40), 256
CONTROLLER_RANGES = {"lead": (0.5, 8), "home": (1, 12), "rivalry": (0, 80), "haste": (0.05, 1.5)}
learner = make_learner(rollouts=64_000, starts=4, validation_episodes=128, test_episodes=TEST_EPISODES)
#: Fast followers need finer control: memory, and smaller perturbations.
precise_learner = learner.replace(
    rollouts=224_000,
    start_generations=50,
    validation_episodes=256,
    policy=Attention(hidden=10, memory=1, cross_products=False),
    update=EvolutionStrategy(sigma=0.07, rate=0.005, extra_rate=0.03, halving=700, first_scale=0.3),
)
CONDITIONS = {
    "Shared policy": (SWARM, learner),
    "A population per leader": (SWARM, learner.replace(sharing="none")),
    "A tight start": (SWARM.replace(spacing=3, max_entities=4), learner.replace(rollouts=24_000)),
    "4 leaders for 8 POIs": (
        SWARM.replace(leaders=4, followers=24, poi_values=[1] * 8, steps=400, max_entities=4),
        learner.replace(rollouts=24_000),
    ),
    "Followers at full speed": (SWARM.replace(follower_speed=1, sense_velocity=True, max_entities=6), precise_learner),
}
#: These conditions use only the first seeds.
SEED_COUNTS = {"A population per leader": 10}


def train_teams(name: str) -> Results:
    """Run or resume the trials of one of `CONDITIONS`."""
    (domain, condition_learner), seeds = CONDITIONS[name], SEEDS[: SEED_COUNTS.get(name)]
    return Campaign({name: domain}, G(), condition_learner, seeds).run(OUTPUT_DIRECTORY / name.replace(" ", "_"))


def get_tuned_controller(name: str) -> SplittingLeaders:
    """Return the hand-coded team, tuned on the task and the rollouts of one of `CONDITIONS`. It is cached in a file."""
    (domain, condition_learner), path = CONDITIONS[name], OUTPUT_DIRECTORY / f"{name.replace(' ', '_')}.json"
    if not path.exists():
        settings = tune_controller(SplittingLeaders, CONTROLLER_RANGES, domain, condition_learner.rollouts)
        path.write_text(json.dumps(settings))
    return SplittingLeaders(**json.loads(path.read_text()))


if __name__ == "__main__":
    rows = []
    for name, (domain, condition_learner) in CONDITIONS.items():
        final, controller = train_teams(name).final, get_tuned_controller(name)
        hand_coded = [evaluate(domain, [controller], episodes=TEST_EPISODES, seed=seed) for seed in final["seed"]]
        hand_coded_served = [evaluation.metrics["served"][0] for evaluation in hand_coded]
        cells = format_mean(final["served"], 2), f"{final['served'].min():.2f}", format_mean(hand_coded_served, 2)
        rows.append([name, f"{condition_learner.rollouts:,}", len(final), *cells])
    header = ["Task", "Rollouts", "Seeds", "POIs served", "Worst seed", "By `SplittingLeaders`"]
    write_table("studies.md", "split_swarm", format_table(header, rows))
    rollout(SWARM, train_teams("Shared policy").result(seed=SEEDS[0]).team).animate(
        OUTPUT_DIRECTORY / "leaders.gif", frames=50
    )
