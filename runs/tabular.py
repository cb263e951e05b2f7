"""Tabular Q-learners on the three small tasks: the squeeze, the beach and flag collection."""

import numpy as np

from ccea import Campaign, QLearning, Results, export, tune
from domains import Beach, Domain, FlagCollection, GaussianSqueeze, RandomActions
from fitness_shaping import CLEAN, PBRS, ApproxD, CaP, D, DRiP, G, Shaping


def run_study(name: str, domain: Domain, methods: dict[str, Shaping], learner: QLearning, **space: list[float]) -> None:
    """Tune each method over `space` on three separate seeds, then run and report 20 seeds."""
    tuned = tune(domain, methods, learner, space, f"results/{name}/tuning", seeds=range(1000, 1003), metric="area")
    Campaign({name: domain}, tuned, seeds=20, baselines={"random": RandomActions()}).run(f"results/{name}")
    results = Results.load(f"results/{name}")
    results.plot_curves().savefig(results.folder / f"{name}.png")
    export(results.compare(), results.folder / "scores.md")
    for method in methods:
        scores = results.select(shaping=method).final["score"]
        print(name, method, f"reaches 99% of the optimum in {np.sum(scores >= 0.99 * domain.max_score)} of 20 seeds")


learner = QLearning(generations=1000)
run_study("squeeze", GaussianSqueeze(), {"G": G(), "D": D(), "CLEAN": CLEAN()}, learner, learning_rate=[0.03, 0.1, 0.3])

methods = {"G": G(), "CaP": CaP(), "D": D(), "DRiP": DRiP(), "approximate D": ApproxD()}
run_study("beach", Beach(), methods, learner, learning_rate=[0.03, 0.2], discount=[0.5, 0.99])

plans = {
    name.replace("_", " ").replace("mdp", "MDP"): PBRS(name, weight=0.3)
    for name in ("individual_plans", "joint_plan", "abstract_mdp")
}
learner = QLearning(generations=3000, epsilon=(0.1, 0), exploration=2000)
run_study("flags", FlagCollection(), {"G": G(), **plans}, learner, learning_rate=[0.2, 0.5])
