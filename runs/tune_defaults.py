"""Scores of `CCEA` in eleven tasks at equal rollouts, under each update and scaling of the inputs."""

import pandas as pd

from ccea import CCEA, Campaign, export
from domains import Beach, LAssembly, LeaderFollower, RoverDomain, Shepherding
from fitness_shaping import D, Dpp, Field, G, Influence

#: No study reports these.
SEEDS = range(1000, 1004)
ROVERS = RoverDomain(rovers=12, steps=30, coupling=3)
#: The domain, the method and the rollouts.
TASKS = {
    "rovers, one map, G": (ROVERS.replace(layout_seed="trial"), G(), 64_000),
    "rovers, one map, D++": (ROVERS.replace(layout_seed="trial", coupling=6), Dpp(), 64_000),
    "leaders in lanes": (LeaderFollower(layout="lanes", leaders=15), Influence(), 6400),
    "assembly": (LAssembly(), Field("P3"), 12_800),
    "beach": (Beach(agents=200, sections=9), D(), 6400),
    "rovers, new maps, D++": (ROVERS.replace(randomize=True), Dpp(), 128_000),
    "rovers, new maps, G, brief": (RoverDomain(randomize=True), G(), 6400),
    "rovers, one map, noise": (ROVERS.replace(layout_seed="trial", actuator_noise=0.2), D(), 64_000),
    "leaders, new maps": (LeaderFollower(followers=10, steps=100, randomize=True), Influence(), 25_600),
    "dogs, tight flock": (Shepherding(sheep=10, steps=500), G(), 3200),
    "dogs, loose flock": (Shepherding(sheep=24, neighbours=5, steps=600), G(), 9600),
}
LEARNERS = {
    "genetic, raw inputs": {"update": "genetic", "inputs": "raw", "episodes": 1},
    "genetic": {"update": "genetic", "episodes": 1},
    "genetic, 4 episodes": {"update": "genetic", "episodes": 4},
    "es": {"update": "es", "population": 64},
}

means = {}
for index, (task, (domain, method, rollouts)) in enumerate(TASKS.items()):
    learners = {name: CCEA(rollouts=rollouts, **settings) for name, settings in LEARNERS.items()}
    results = Campaign({task: domain}, method, learners, SEEDS).run(f"results/tune_defaults/{index}")
    means[task] = results.final.groupby("learner", sort=False)["score"].mean()
export(pd.DataFrame(means).T.rename_axis("G"), "results/tune_defaults/scores.md")
