"""The conditions of the shepherding studies."""

from pathlib import Path

from domains import Shepherding

#: The budget for training a team, and for tuning a hand-coded one.
ROLLOUTS = 38_400
TUNED_SETTINGS_PATH = Path(__file__).with_name("tuned_dogs.json")
IDEAL = Shepherding(dogs=3, sheep=50)
#: A wall of touching discs across the direct route to the goal, and four single discs around it.
OBSTACLES = [(52 + 8 * k, 52 - 8 * k, 7) for k in (-1, 0, 1)] + [(20, 105, 9), (105, 20, 9), (70, 135, 8), (135, 70, 8)]
TASKS = {
    "ideal": IDEAL,
    "obstacles": IDEAL.replace(obstacles=OBSTACLES),
    "differential drive and noise": IDEAL.replace(motion="differential", sensor_noise=0.1, actuator_noise=0.1),
    "loose flock": Shepherding(sheep=30, neighbours=6, steps=600),
    "split flock": Shepherding(dogs=4, sheep=20, neighbours=6, steps=600, goals=[(0, 75), (75, 0)]),
}
