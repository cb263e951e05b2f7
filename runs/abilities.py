"""Do typed partners, memory and messages help? Each task has a new map per episode, and needs one of them."""

from ccea import CCEA, Campaign, Dense, Recurrent, export
from domains import AgentType, PoiType, RoverDomain
from fitness_shaping import D, Dpp, G

MAP_BOUNDS = ((0, 0), (30, 30))
ORE_REQUIREMENTS = ["digger", "digger", "drone"]
#: The required agents must be within a small radius at the final step, which random policies do not achieve.
SMALL_POIS = RoverDomain(
    agent_types=[AgentType("digger", 2, start=MAP_BOUNDS), AgentType("drone", 2, speed=1.5, start=MAP_BOUNDS)],
    poi_types=[PoiType("ore", 2, needs=ORE_REQUIREMENTS)],
    steps=30,
    radius=1.5,
    timing="final",
    randomize=True,
)
#: The types start in opposite corners, so reaching a POI is easy and reaching it together is hard.
FAR_APART = RoverDomain(
    agent_types=[
        AgentType("digger", 4, start=((0, 0), (3, 3))),
        AgentType("drone", 2, speed=1.5, start=((37, 37), (40, 40))),
    ],
    poi_types=[PoiType("ore", 4, needs=ORE_REQUIREMENTS)],
    size=40,
    steps=40,
    radius=2,
    randomize=True,
)
#: The observation does not show whether the key was visited, so the task requires memory.
IN_ORDER = RoverDomain(
    rovers=1,
    poi_types=[PoiType("key", 1, values=(1, 1)), PoiType("door", 1, after="key", values=(9, 9))],
    size=20,
    radius=2,
    randomize=True,
)
#: Four of six rovers must end at a POI, which they sense only within `sensing_range`.
GATHERING = RoverDomain(
    agent_types=[AgentType("rover", 6, start=MAP_BOUNDS)],
    pois=1,
    coupling=4,
    radius=None,
    timing="final",
    sensing_range=6,
    randomize=True,
)
learner = CCEA(rollouts=128_000, restarts=False, test_episodes=1000)
type_sharing_learner = learner.replace(sharing="type")
methods = {"D": D(), "D++, clones": Dpp(partners="clones"), "D++, typed": Dpp()}
policies = {"dense": learner.replace(policy=Dense((16,))), "recurrent": learner.replace(policy=Recurrent(6))}
campaigns = {
    "partners": Campaign({"small POIs": SMALL_POIS, "far apart": FAR_APART}, methods, type_sharing_learner, seeds=20),
    "memory": Campaign({"key, then door": IN_ORDER}, G(), policies, seeds=20),
    "messages": Campaign(
        {"silent": GATHERING, "one message": GATHERING.replace(messages=1)}, G(), type_sharing_learner, seeds=20
    ),
}
for name, campaign in campaigns.items():
    results = campaign.run(f"results/{name}")
    print(export(results.compare("share"), results.folder / "share.md").read_text())
    results.replay(**results.keys[-1]._asdict()).plot().savefig(results.folder / f"{name}.png")
