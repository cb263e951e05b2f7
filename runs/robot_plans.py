"""Do plans as potentials help dogs that are noisy two-wheeled robots, and learn from entities?"""

from herding_tasks import OBSTACLES
from manual_tables import write_table
from seed_tables import format_method_columns

from ccea import CCEA, Campaign, EvolutionStrategy
from domains import Shepherding
from fitness_shaping import PBRS, G

ROBOTS = Shepherding(
    dogs=2, sheep=15, steps=600, obstacles=OBSTACLES[:3], motion="differential", sensors="entities", max_entities=2
)
TASKS = {
    f"Range {distance or 'unlimited'}, noise {noise}": ROBOTS.replace(
        sensing_range=distance, sensor_noise=noise, actuator_noise=noise
    )
    for distance, noise in [(None, 0), (90, 0.1), (70, 0.1), (70, 0.3)]
}
METHODS = {"G": G()} | {
    name.replace("_", " ").capitalize(): PBRS(name, over="path", anneal=200) for name in ("plan", "probable_plan")
}
strategy = EvolutionStrategy(sigma=0.1, extra_rate=0.04, first_scale=0.3)
learner = CCEA(rollouts=6400, population=32, update=strategy, validation_episodes=32, test_episodes=128)
campaign = Campaign(TASKS, METHODS, learner, seeds=10)

if __name__ == "__main__":
    results = campaign.run("results/robot_plans")
    write_table("studies.md", "robot_plans", format_method_columns(results, "success", 2))
    print(results.pairs("success"))
