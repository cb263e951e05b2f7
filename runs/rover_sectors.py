"""How far do rovers get on unseen maps with sector sensors alone, if they have memory?"""

from manual_tables import write_table
from seed_tables import format_mean, format_table

from ccea import CCEA, Campaign, Recurrent
from domains import RoverDomain
from fitness_shaping import FadingDpp

ROVERS = RoverDomain(rovers=12, pois=10, coupling=3, steps=30, randomize=True)
learner = CCEA(rollouts=1_024_000, population=128, policy=Recurrent(), validation_episodes=256, test_episodes=1000)
campaign = Campaign({"12 rovers": ROVERS}, FadingDpp(fade=10_000), learner, seeds=20)

if __name__ == "__main__":
    scores = campaign.run("results/rover_sectors").final["score"]
    row = ["`Recurrent()`", format_mean(scores, 1), f"{scores.min():.1f}"]
    write_table("studies.md", "rover_sectors", format_table(["Policy", "G", "Worst seed"], [row]))
