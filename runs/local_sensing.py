"""Does the follower potential compensate for a limited `sensing_range`?"""

from manual_tables import write_table
from seed_tables import format_method_columns
from swarm_tasks import make_learner

from ccea import Campaign
from domains import LeaderFollower
from fitness_shaping import PBRS, G

SCATTERED = LeaderFollower(
    leaders=6,
    followers=9,
    pois=3,
    size=60,
    poi_score="binary",
    radius=5,
    timing="sum",
    last_steps=20,
    randomize=True,
    follower_speed=0.25,
    sensors="entities",
    max_entities=4,
)
TASKS = {
    f"Range {distance or 'unlimited'}, noise {noise}": SCATTERED.replace(sensing_range=distance, sensor_noise=noise)
    for distance, noise in [(None, 0), (30, 0), (15, 0), (15, 0.3)]
}
METHODS = {"G": G(), "Follower potential": PBRS("follower", weight=3, anneal=250)}
learner = make_learner(rollouts=12_800, population=32, validation_episodes=32, test_episodes=128)
campaign = Campaign(TASKS, METHODS, learner, seeds=10)

if __name__ == "__main__":
    results = campaign.run("results/local_sensing")
    write_table("studies.md", "local_sensing", format_method_columns(results, "served", 2))
    print(results.final.groupby("domain")["served"].max())
