"""Two remedies for plateaus against none, at equal rollouts, on ten tasks that have a new map in each episode."""

from manual_tables import write_table
from seed_tables import format_table

from ccea import CCEA, Campaign
from domains import Foraging, LeaderFollower, RoverDomain, SimpleSpread, SpeakerListener
from fitness_shaping import Dpp, FadingDpp, G

SEEDS = range(1000, 1005)
ROVERS = RoverDomain(rovers=6, pois=4, coupling=3, steps=20, size=20, randomize=True)
LEADERS = LeaderFollower(leaders=2, followers=3, pois=2, size=40, steps=40, randomize=True, sensors="entities")
#: The domain, the method and the rollouts.
TASKS = {
    "Spread, 3 agents": (SimpleSpread(), G(), 128_000),
    "Spread, continuous": (SimpleSpread(continuous=True), G(), 128_000),
    "Speaker and listener": (SpeakerListener(), G(), 512_000),
    "Speaker and listener, continuous": (SpeakerListener(continuous=True), G(), 256_000),
    "Foraging, forced": (Foraging(cooperative=True), G(), 128_000),
    "Foraging, sight 2": (Foraging(sight=2), G(), 128_000),
    "Rovers, sectors, D++": (ROVERS, Dpp(), 256_000),
    "Rovers, entities, G": (ROVERS.replace(sensors="entities"), G(), 128_000),
    "Rovers, observed POIs, fading D++": (
        ROVERS.replace(sensors="entities", sense_observed=True),
        FadingDpp(),
        128_000,
    ),
    "Leaders, entities": (LEADERS, G(), 128_000),
}
REMEDIES = {"Neither": {"restarts": False}, "Restarts": {}, "Four starts": {"restarts": False, "starts": 4}}
campaigns = [
    Campaign(
        {name: domain},
        method,
        {label: CCEA(rollouts=rollouts, test_episodes=512, **settings) for label, settings in REMEDIES.items()},
        SEEDS,
    )
    for name, (domain, method, rollouts) in TASKS.items()
]

if __name__ == "__main__":
    rows = []
    for index, (name, campaign) in enumerate(zip(TASKS, campaigns, strict=True)):
        scores = campaign.run(f"results/restarts/{index}").final.groupby("learner", sort=False)["score"]
        rows.append([name, *(f"{values.mean():.3g}; {values.min():.3g}" for _, values in scores)])
    write_table("studies.md", "restarts", format_table(["Task", *REMEDIES], rows))
