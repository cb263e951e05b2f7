"""Shaping methods on a new map in each episode, and the score on such maps of teams trained on one fixed map."""

import numpy as np

from ccea import CCEA, Campaign, evaluate, export
from domains import RoverDomain
from fitness_shaping import CLEAN, PBRS, D, Dpp, DRiP, G

ONE_MAP = RoverDomain(rovers=12, pois=10, coupling=3, steps=30, layout_seed="trial")
NEW_MAPS = RoverDomain(rovers=12, pois=10, coupling=3, steps=30, randomize=True)
learner = CCEA(rollouts=256_000, restarts=False, test_episodes=1000)

methods = [G(), D(), Dpp(), CLEAN(), PBRS(), DRiP()]
results = Campaign({"a new map per episode": NEW_MAPS}, methods, learner, seeds=20).run("results/rover_unseen")
results.plot_curves("rollouts").savefig(results.folder / "rover_unseen.png")
export(results.compare(), results.folder / "scores.md")
export(results.compare("last_score"), results.folder / "last_scores.md")
export(results.pairs(), results.folder / "pairs.md")
print(results.report())

fixed = Campaign({"one map": ONE_MAP}, Dpp(), learner, seeds=20).run("results/rover_one_map")
teams = [fixed.result(seed=seed).team for seed in range(20)]
unseen = [evaluate(NEW_MAPS, [team], episodes=1000).scores[0] for team in teams]
print(f"Teams of one map score {fixed.final.score.mean():.1f} there, and {np.mean(unseen):.1f} on new maps.")
