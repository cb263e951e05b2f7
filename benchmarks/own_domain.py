"""Time the tutorial's domain against the same rules in scalar numba, one team at a time."""

import math
import re
import time
import timeit
from pathlib import Path

import numpy as np
from numba import njit
from plain_numba import Array, compute_action

from ccea import CCEA

GENERATIONS, TEAM_COUNT, HIDDEN = 20, 64, 10


@njit(cache=True)
def simulate_convoy(genomes: Array, required_escorts: int, steps: int) -> float:
    guards = np.random.uniform(-10, 10, (len(genomes), 2))
    bearing = 2 * math.pi * np.random.random()
    x = math.cos(bearing)
    y = math.sin(bearing)
    observation = np.empty(2)
    score = 0.0
    for _ in range(steps):
        speed, escort_count = 0.5 / math.sqrt(x * x + y * y), 0
        for guard in range(len(guards)):
            observation[0], observation[1] = (x - guards[guard, 0]) / 10, (y - guards[guard, 1]) / 10
            dx, dy = compute_action(genomes[guard], observation, HIDDEN)
            guards[guard, 0] += dx
            guards[guard, 1] += dy
            escort_count += (guards[guard, 0] - x - speed * x) ** 2 + (guards[guard, 1] - y - speed * y) ** 2 < 9
        x = x + speed * x
        y = y + speed * y
        score = score + min(escort_count / required_escorts, 1.0)
    return score


def main() -> None:
    page = Path(__file__).parent.parent / "docs" / "tutorials" / "own_domain.md"
    namespace = {"__name__": "__main__"}
    exec(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[0], namespace)
    domain = namespace["Convoy"]()
    learner = CCEA(generations=GENERATIONS, population=TEAM_COUNT, hidden=(HIDDEN,), inputs="raw")
    teams = np.random.default_rng(0).normal(
        0, 0.5, (TEAM_COUNT, *learner.run(domain, progress=False).team.genomes.shape)
    )
    programs = (
        lambda: learner.run(domain, progress=False),
        lambda: [simulate_convoy(team, 4, 50) for _ in range(GENERATIONS) for team in teams],
    )
    ccea_seconds, scalar_seconds = np.min(
        [[timeit.timeit(run, timer=time.process_time, number=1) for run in programs] for _ in range(5)], 0
    )
    print(
        f"Whole runs, with validation and tests, are {scalar_seconds / ccea_seconds:.1f} times as fast as the "
        "scalar training rollouts alone"
    )


if __name__ == "__main__":
    main()
