"""Measure the speedup of threads and of campaigns on two cores, against two independent processes."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from ccea import CCEA, Campaign, Results
from domains import RoverDomain
from fitness_shaping import D

SMALL, LARGE = RoverDomain(coupling=3), RoverDomain(rovers=50, pois=50, coupling=3, size=60, steps=100)


def time_sequential_runs(learner: CCEA, domain: RoverDomain, seeds: range = range(1), threads: int = 1) -> float:
    """Return the seconds of one `learner.run` per seed, excluding the loading of kernels."""
    learner.replace(generations=1).run(domain, D(), progress=False)
    start_time = time.perf_counter()
    for seed in seeds:
        learner.run(domain, D(), seed=seed, threads=threads, progress=False)
    return time.perf_counter() - start_time


def time_two_processes(learner: CCEA, domain: RoverDomain, trials: int) -> float:
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return max(
            pool.map(time_sequential_runs, [learner] * 2, [domain] * 2, [range(0, trials, 2), range(1, trials, 2)])
        )


def main() -> None:
    learner = CCEA(generations=60, population=128, hidden=(32,))
    rounds = [
        (
            time_sequential_runs(learner, LARGE),
            time_sequential_runs(learner, LARGE, threads=2),
            time_two_processes(learner, LARGE, 2) / 2,
        )
        for _ in range(3)
    ]
    single_thread, threads, processes = map(min, zip(*rounds, strict=True))
    print(f"Large workload speedup: threads {single_thread / threads:.2f}, processes {single_thread / processes:.2f}")
    for trials, generations in ((40, 2000), (1000, 70)):
        learner = CCEA(generations=generations, hidden=(10,))
        direct = time_two_processes(learner, SMALL, trials)
        with tempfile.TemporaryDirectory() as output_directory:
            start_time = time.perf_counter()
            Campaign(SMALL, D(), learner, seeds=trials).run(output_directory, workers=2, progress=False)
            end_time = time.perf_counter()
            Results.load(output_directory).report()
            print(
                f"{trials} trials of {2 * direct / trials:.3f} s: a campaign reaches "
                f"{direct / (end_time - start_time):.1%} of two processes; "
                f"loading and reporting take {time.perf_counter() - end_time:.1f} s"
            )


if __name__ == "__main__":
    main()
