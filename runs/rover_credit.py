"""Early progress and final level under G, D++ and fading D++, where rovers react to which POIs have been observed."""

import numpy as np
from manual_tables import write_table
from seed_tables import format_mean, format_table

from ccea import CCEA, Attention, Campaign
from domains import RoverDomain
from fitness_shaping import Dpp, FadingDpp, G

ROVERS = RoverDomain(rovers=12, pois=10, coupling=3, steps=30, randomize=True, sensors="entities", sense_observed=True)
EARLY_ROLLOUTS = 6400
learner = CCEA(rollouts=96_000, policy=Attention(cross_products=False), test_episodes=256)
campaign = Campaign({"12 rovers": ROVERS}, {"G": G(), "D++": Dpp(), "FadingDpp": FadingDpp()}, learner, seeds=20)

if __name__ == "__main__":
    results, rows = campaign.run("results/rover_credit"), []
    for method, scores in results.final.groupby("method", sort=False)["score"]:
        trials = [results.result(method=method, seed=seed) for seed in campaign.seeds]
        early_scores = [trial.curve[np.searchsorted(trial.rollouts, EARLY_ROLLOUTS)] for trial in trials]
        rows.append([method, format_mean(early_scores, 1), format_mean(scores, 1), f"{scores.min():.1f}"])
    results.plot_curves("rollouts").savefig(results.folder / "rover_credit.png")
    header = ["Credit", f"G after {EARLY_ROLLOUTS:,} rollouts", "Final G", "Worst seed"]
    write_table("studies.md", "rover_credit", format_table(header, rows))
