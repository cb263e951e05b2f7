"""Credit for leaders as the swarm grows, with a population per leader and with a shared policy, at equal rollouts."""

from manual_tables import write_table
from seed_tables import format_method_columns
from swarm_tasks import make_learner, scale_swarm

from ccea import Campaign
from fitness_shaping import D, G, Influence, RegionalD

SWARMS = {f"{8 * factor} leaders, {4 * factor} POIs": scale_swarm(factor).replace(max_entities=4) for factor in (1, 3)}
#: D on an edited record is always 0 for leaders, so it must re-simulate.
SEPARATE_METHODS = {"G": G(), "D, re-simulated": D(resimulate=True), "Influence": Influence("dynamic")}
SHARED_METHODS = {"G": G(), "RegionalD": RegionalD(), "Influence": Influence("dynamic")}
learner = make_learner(rollouts=4800, population=32, validation_episodes=16, test_episodes=32)
campaigns = {
    "swarm_credit_separate": Campaign(SWARMS, SEPARATE_METHODS, learner.replace(sharing="none"), seeds=20),
    "swarm_credit_shared": Campaign(SWARMS, SHARED_METHODS, learner, seeds=20),
}

if __name__ == "__main__":
    for name, campaign in campaigns.items():
        results = campaign.run(f"results/{name}")
        results.plot_curves("rollouts").savefig(results.folder / f"{name}.png")
        write_table("studies.md", name, format_method_columns(results, "served", 1))
        print(results.compare("served"))
