"""Teams that are trained with 18 rovers and then act with 72 and 720, at equal density and with all entities sensed."""

import numpy as np
from manual_tables import write_table
from seed_tables import format_mean, format_table

from ccea import CCEA, Attention, Campaign, evaluate
from domains import RoverDomain
from fitness_shaping import FadingDpp

SEEDS = range(10)


def make_task(factor: int) -> RoverDomain:
    """Return the task with `factor` times the rovers, POIs and area. The steps grow with the side of the map."""
    return RoverDomain(
        rovers=18 * factor,
        pois=6 * factor,
        size=30 * factor**0.5,
        steps=round(25 * factor**0.5),
        coupling=3,
        timing="final",
        randomize=True,
        sensors="entities",
        max_entities=18 * factor,
    )


learner = CCEA(rollouts=96_000, policy=Attention(cross_products=False), test_episodes=256)
campaign = Campaign({"18 rovers": make_task(1)}, FadingDpp(), learner, seeds=SEEDS)

if __name__ == "__main__":
    results, rows = campaign.run("results/rover_transfer"), []
    for factor, episodes in ((1, 256), (4, 64), (40, 1)):
        task, cache = make_task(factor), results.folder / f"shares_{factor}.npy"
        if not cache.exists():
            teams = [results.result(seed=seed).team.fitted(task.spec) for seed in SEEDS]
            np.save(cache, evaluate(task, teams, episodes=episodes, seed=1000).metrics["share"])
        shares = np.load(cache)
        rows.append([task.rovers, task.pois, episodes, format_mean(shares, 2), f"{shares.min():.2f}"])
    header = ["Rovers", "POIs", "Maps", "Share of the value", "Worst seed"]
    write_table("studies.md", "rover_transfer", format_table(header, rows))
