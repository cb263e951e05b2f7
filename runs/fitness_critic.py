"""Credit from G alone: `FitnessCritic` against G and `ApproxD`, on rovers and on MPE's spread task."""

import numpy as np
from manual_tables import format_comparison, write_table

from ccea import CCEA, Campaign, Dense, Results, Team, evaluate
from domains import RoverDomain, SimpleSpread
from fitness_shaping import ApproxD, D, FitnessCritic, G, Shaping

ROVERS = RoverDomain(rovers=12, pois=12, steps=15, randomize=True)
SPREAD = SimpleSpread(agents=6, steps=15)
learner = CCEA(generations=200, test_episodes=256)
methods = [G(), ApproxD(), FitnessCritic()]
campaigns = {
    "critic_rovers": Campaign({"12 rovers": ROVERS}, [*methods, D()], learner, seeds=20),
    "critic_spread": Campaign({"spread, shared attention": SPREAD}, methods, learner, seeds=20),
    "critic_spread_dense": Campaign(
        {"spread, separate dense networks": SPREAD}, methods, learner.replace(policy=Dense(), sharing="none"), seeds=20
    ),
}


def measure_signal(results: Results, method: Shaping, seed: int) -> float:
    """Return how well agent 0's fitness reflects its own effect on G, around the final team of a critic's trial.

    This is the correlation, over 64 mutations of the whole team, between that fitness and the G of the team in which
    only agent 0 has its mutation. It is averaged over 8 episodes.
    """
    domain, result = results.domain(results.keys[0].domain), results.result(method="FitnessCritic", seed=seed)
    team, correlations = result.last_team, []
    noise = np.random.default_rng(seed).normal(0, 0.15, (64, *team.genomes.shape))
    is_first_agent = np.arange(len(team))[:, None] == 0
    all_mutated, one_mutated = (
        [Team.build(team.architecture, genomes, seed) for genomes in team.genomes + noise * mask]
        for mask in (1, is_first_agent)
    )
    for generation in range(1000, 1008):
        memory = method.load_memory(domain, result.memory)
        fitness = evaluate(domain, all_mutated, method, 1, generation=generation, memory=memory).fitness[:, 0]
        effects = evaluate(domain, one_mutated, G(), 1, generation=generation).scores
        correlations.append(np.corrcoef(fitness, effects)[0, 1] if np.ptp(fitness) and np.ptp(effects) else 0)
    return float(np.mean(correlations))


if __name__ == "__main__":
    for name, campaign in campaigns.items():
        results = campaign.run(f"results/{name}")
        results.plot_curves("rollouts").savefig(results.folder / f"{name}.png")
        results.select(method="FitnessCritic").plot_curves(trace="loss").savefig(results.folder / "loss.png")
        losses = [results.result(method="FitnessCritic", seed=seed).traces["loss"][-20:].mean() for seed in range(20)]
        signals = {
            method.label: [measure_signal(results, method, seed) for seed in range(20)]
            for method in (G(), FitnessCritic())
        }
        signal_text = ", ".join(f"{label} {np.mean(values):.2f}" for label, values in signals.items())
        table = format_comparison(results, ["G", "ApproxD"], 1)
        write_table(
            "studies_methods.md", name, f"{table}\n\nSignal: {signal_text}. Critics' loss: {np.mean(losses):.2f}."
        )
