"""Measure time and memory at 10 and 100 times the base size, and over a million generations. It needs Linux."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from ccea import CCEA, Campaign, QLearning, Results
from domains import FlagCollection, RoverDomain
from fitness_shaping import D, Dpp

TINY = RoverDomain(rovers=3, pois=3, coupling=2, steps=10, size=10)
ROVERS, LEARNER = RoverDomain(coupling=3), CCEA(generations=20)


def run_campaign(trials: int) -> None:
    with tempfile.TemporaryDirectory() as output_directory:
        Campaign(TINY, D(), CCEA(generations=20, population=16), trials).run(
            output_directory, workers=1, progress=False
        )
        Results.load(output_directory).compare()


#: For each scaled quantity, its base value and the job to time.
JOBS: dict[str, tuple[int, Callable[[int], Any]]] = {
    "rovers": (10, lambda count: LEARNER.run(ROVERS.replace(rovers=count), Dpp())),
    "POIs": (10, lambda count: LEARNER.run(ROVERS.replace(pois=count), Dpp())),
    "steps": (50, lambda count: LEARNER.run(ROVERS.replace(steps=count), Dpp())),
    "population": (64, lambda count: LEARNER.replace(population=count).run(ROVERS, Dpp())),
    "generations": (100, lambda count: LEARNER.replace(generations=count).run(ROVERS, Dpp())),
    "steps of QLearning": (200, lambda count: QLearning(generations=20).run(FlagCollection(steps=count), D())),
    "trials": (100, run_campaign),
}


def get_memory_megabytes(field: str = "VmHWM") -> float:
    """Return the peak memory of this process, or its current memory for `field="VmRSS"`."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) / 1e3 for line in status if line.startswith(field))


def measure_scaling(name: str) -> str:
    base_value, job = JOBS[name]
    for _ in range(2):  # some code is first loaded when a run is repeated
        job(base_value)
    seconds, peaks = [], []
    for factor in (1, 10, 100):
        start_time = time.perf_counter()
        job(base_value * factor)
        seconds.append(time.perf_counter() - start_time)
        peaks.append(get_memory_megabytes())
    growth = f"{seconds[1] / seconds[0]:.1f} and {seconds[2] / seconds[0]:.0f} times the time"
    return f"{name}, from {base_value}: {growth}; {peaks[1] - peaks[0]:.0f} and {peaks[2] - peaks[0]:.0f} MB more"


def measure_long_run(_: None) -> str:
    memory_samples = []

    def sample_memory(trial: Any) -> None:
        if trial.generation % 100_000 == 0:
            memory_samples.append(get_memory_megabytes("VmRSS"))

    result = CCEA(generations=10**6, population=16).run(TINY, Dpp(), callback=sample_memory, progress=False)
    curves = (result.curve.nbytes + result.rollouts.nbytes + result.seconds.nbytes) * 0.9 / 1e6
    return (
        f"From 100,000 to a million generations, which take {result.seconds[-1]:.0f} s, memory grows by "
        f"{memory_samples[-1] - memory_samples[0]:.1f} MB, of which the curve and its costs are {curves:.1f}"
    )


def main() -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for job, argument in (*((measure_scaling, name) for name in JOBS), (measure_long_run, None)):
            print(pool.submit(job, argument).result(), flush=True)


if __name__ == "__main__":
    main()
