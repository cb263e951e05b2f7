"""Ad hoc teamwork: a rover trained beside a pool of partners, against self-play, tested with held-out partners."""

import pandas as pd
from manual_tables import format_comparison, write_table

from ccea import CCEA, Campaign, Team, evaluate
from domains import RoverDomain
from fitness_shaping import G

#: Both rovers must end at the same one of four equal POIs, so self-play settles on an arbitrary convention.
RENDEZVOUS = RoverDomain(
    rovers=2,
    coupling=2,
    poi_positions=[(5, 5), (5, 25), (25, 5), (25, 25)],
    poi_values=[1] * 4,
    radius=8,
    timing="final",
    steps=25,
)
POOL_SIZE, UNSEEN_COUNT = 16, 32
learner = CCEA(generations=500, update="es", sharing="none")


def run_study(sensors: str) -> None:
    """Train on `RENDEZVOUS` with `sensors`, and write the scores with the training partners and with unseen ones."""
    domain, label = RENDEZVOUS.replace(sensors=sensors), f"sensors={sensors}"
    partner_seeds = range(1000, 1000 + POOL_SIZE + UNSEEN_COUNT)
    partner_campaign = Campaign(domain, G(), learner.replace(generations=100), seeds=partner_seeds)
    partner_results = partner_campaign.run(f"results/partners_{sensors}")
    partners = [partner_results.result(seed=seed).team for seed in partner_seeds]
    pool, unseen = partners[:POOL_SIZE], partners[POOL_SIZE:]
    learners = {
        "self-play": learner,
        "one partner": learner.replace(frozen={0: pool[0]}),
        "pool": learner.replace(frozen={0: pool}),
    }
    results = Campaign({label: domain}, G(), learners, seeds=20).run(f"results/partner_pool_{sensors}")
    rows = []
    for key in results.keys:
        teams = [Team.joining([partner[0], results.team_of(key)[1]]) for partner in unseen]
        score = evaluate(domain, teams, seed=key.seed).scores.mean()
        rows.append({"label": f"{key.learner}, unseen", "task": label, "seed": key.seed, "score": float(score)})
    unseen_results = results.with_scores(pd.DataFrame(rows)).select(method=[f"{name}, unseen" for name in learners])
    table = format_comparison(unseen_results.relabel({f"{name}, unseen": name for name in learners}), ["self-play"], 2)
    means = ", ".join(f"{name} {score:.2f}" for name, score in results.final.groupby("method").score.mean().items())
    write_table("studies_methods.md", f"partners_{sensors}", f"{table}\n\nG beside the partners of training: {means}.")


if __name__ == "__main__":
    for sensors in ("entities", "sectors"):
        run_study(sensors)
