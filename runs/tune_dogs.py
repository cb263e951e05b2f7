"""Tune each hand-coded team for each shepherding task, on as many rollouts as a learned team is trained on."""

import json
from concurrent.futures import ProcessPoolExecutor
from itertools import product

from controller_tuning import tune_controller
from herding_tasks import ROLLOUTS, TASKS, TUNED_SETTINGS_PATH

import domains

TEAM_NAMES = ("DriveStraight", "CollectAndDrive", "ZigZag", "VFormation", "Circle")
RANGES = {
    "standoff": (0, 7),
    "stop_distance": (0, 12),
    "spacing": (0, 1.6),
    "clearance": (0, 110),
    "lead": (0.1, 1.6),
    "noise": (0, 0.5),
    "avoidance": (0, 4),
    "swerve": (-4, 4),
    "approach": (-1.2, 1.2),
    "swing": (0, 1.6),
    "period": (10, 300),
}


def tune_team(task: str, name: str) -> dict[str, float]:
    return tune_controller(getattr(domains, name), RANGES, TASKS[task], ROLLOUTS)


if __name__ == "__main__":
    pairs, tuned = list(product(TASKS, TEAM_NAMES)), {task: {} for task in TASKS}
    with ProcessPoolExecutor() as pool:
        for (task, name), settings in zip(pairs, pool.map(tune_team, *zip(*pairs, strict=True)), strict=True):
            tuned[task][name] = settings
    TUNED_SETTINGS_PATH.write_text(json.dumps(tuned, indent=1) + "\n")
