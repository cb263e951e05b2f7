"""Time one DQN update of the assembly paper's size against PyTorch, and each learner's training to within 10°.

It needs the extra `benchmark-torch`.
"""

import statistics
import time
import timeit
from collections.abc import Callable

import numpy as np
import torch

from ccea import CCEA, DQN
from ccea.learners.contract import Learner
from ccea.learners.stepwise.deep_values import DeepValues
from domains import LAssembly, lanes
from fitness_shaping import Field

UPDATES = 200


def run_updates(values: DeepValues, observations: np.ndarray) -> None:
    for step in range(len(observations) - 1):
        values.learn(0, observations[step], step % 6, 1.0, observations[step + 1], False)


def make_ccea_program() -> Callable[[], None]:
    arguments = DQN().values(LAssembly().spec, 0), np.random.default_rng(0).random((UPDATES + 1, 63), np.float32)
    run = lanes.specialise(run_updates, *arguments)
    return lambda: run(*arguments)


def make_torch_program() -> Callable[[], None]:
    torch.set_num_threads(1)
    nn = torch.nn
    online, target = (
        nn.Sequential(nn.Linear(63, 64), nn.ReLU(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 6)) for _ in range(2)
    )
    adam = torch.optim.Adam(online.parameters(), 0.001, fused=True)
    observations, actions, rewards = torch.rand(2, 1000, 63), torch.randint(6, (1000, 1)), torch.rand(1000)

    def run() -> None:
        for _ in range(UPDATES):
            batch_indices = torch.randint(1000, (32,))
            with torch.no_grad():
                td_targets = rewards[batch_indices] + 0.99 * target(observations[1, batch_indices]).amax(1)
            adam.zero_grad()
            nn.functional.mse_loss(
                online(observations[0, batch_indices]).gather(1, actions[batch_indices])[:, 0], td_targets
            ).backward()
            adam.step()

    return run


def measure_cost_to_ten_degrees(learner: Learner, seed: int) -> tuple[float, float]:
    """Return the CPU seconds and rollouts until the best team touches the target within 10°."""
    trial = learner.trial(LAssembly(), Field("P3"), seed)
    seconds = 0.0
    score = None
    while not trial.finished:
        start_time = time.process_time()
        trial.step()
        seconds += time.process_time() - start_time
        if trial.score != score:
            score, metrics = trial.test(metrics=True)
            if metrics["success"] and metrics["distance"] <= 10:
                return seconds, trial.rollouts
    return np.inf, np.inf


def main() -> None:
    programs = make_ccea_program(), make_torch_program()
    rounds = [
        [timeit.timeit(run, timer=time.process_time, number=1) / UPDATES * 1e6 for run in programs] for _ in range(12)
    ]
    ccea_microseconds, torch_microseconds = np.min(rounds[1:], axis=0)  # round 0 fills the replay memory
    print(f"An update takes {ccea_microseconds:.0f} µs, and {torch_microseconds:.0f} µs in PyTorch")
    print(f"Speedup: {torch_microseconds / ccea_microseconds:.1f}")
    for learner in (CCEA(generations=300, hidden=(8,), survival=0.5, mutation="gaussian"), DQN(generations=3000)):
        learner.replace(generations=1).run(LAssembly(), Field("P3"), progress=False)
        seconds, rollouts = zip(*(measure_cost_to_ten_degrees(learner, seed) for seed in range(5)), strict=True)
        print(
            f"{learner}: 10° after a median of {statistics.median(seconds):.3g} s and "
            f"{statistics.median(rollouts):.0f} rollouts"
        )


if __name__ == "__main__":
    main()
