"""Braess's paradox: selfish drivers against D and G, on the network with and without its free shortcut."""

from ccea import CCEA, Campaign, QLearning, export
from domains import RoadNetwork
from fitness_shaping import D, G

braess = RoadNetwork()
networks = {"with the shortcut": braess, "without it": braess.replace(edges=braess.edges[:4])}
methods = {"D": D(), "G": G(), "selfish": RoadNetwork.compute_selfish_fitness}
learners = {"CCEA": CCEA(generations=200, traces=["mean"]), "Q-learning": QLearning(generations=1000)}
results = Campaign(networks, methods, learners, seeds=20).run("results/braess")

# A result's `score` is that of the best team by G, which selfish agents pass through and abandon. Where the agents end
# is shown by the last greedy team of Q-learning, and by the mean over the last generation's teams of CCEA.
final = results.final.copy()
final["travel time"] = [
    -results.result(domain=row.domain, shaping=row.shaping, learner="CCEA", seed=row.seed).traces["mean"][-1]
    if row.learner == "CCEA"
    else -row.last_score
    for row in final.itertuples()
]
summary = final.groupby(["domain", "learner", "shaping"], observed=True)["travel time"].agg(["mean", "min", "max"])
export(summary.reset_index(), results.folder / "travel_times.md")
print(summary)
