"""Compare `threads=16` with one thread, and measure the serial share of a generation.

python benchmarks/threads.py [speedup] [serial]

The speedup is in wall time, so it needs an idle machine. The serial share is in CPU time: everything but the kernels
that threads run concurrently. It includes all time that holds the GIL, and the cost of waking threads.
"""

import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

from ccea import CCEA
from ccea.learners.evolution.updates.genetic import Breeder
from ccea.rollouts import threads
from domains import RoverDomain
from domains.lanes import WIDTH, _compile
from fitness_shaping import Dpp, G, Shaping

THREAD_COUNT, ROUNDS = 16, 5
#: Those of `against_jax.py`.
WORKLOADS = {
    name: (
        CCEA(
            generations=generations,
            population=population,
            hidden=(hidden,),
            survival=0.5,
            mutation="gaussian",
            inputs="raw",
        ),
        RoverDomain(rovers=agents, pois=agents, size=size, steps=steps, coupling=3),
    )
    for name, agents, size, steps, population, hidden, generations in (
        ("small", 10, 30, 50, 64, 10, 500),
        ("large", 50, 60, 100, 128, 32, 20),
    )
}


def print_speedup(name: str, method: Shaping) -> None:
    learner, domain = WORKLOADS[name]
    learner.replace(generations=1).run(domain, method, progress=False)
    seconds: dict[int, list[float]] = {1: [], THREAD_COUNT: []}
    for thread_count in [*seconds] * ROUNDS:
        start_time = time.perf_counter()
        learner.run(domain, method, threads=thread_count, progress=False)
        seconds[thread_count].append(time.perf_counter() - start_time)
    speedup = min(seconds[1]) / min(seconds[THREAD_COUNT])
    print(f"{name} {method.label}: threads={THREAD_COUNT} is {speedup:.2f} times as fast as threads=1", flush=True)


def measure_generation(method: Shaping, core_count: int) -> tuple[float, float]:
    """Return the median serial and concurrent CPU seconds of a large generation that is split for `core_count`."""
    kernel_seconds, compile_entry = list[float](), _compile._compile

    def add_timer(function: Callable[..., Any]) -> Callable[..., Any]:
        def call_timed(*arguments: Any) -> Any:
            start_time = time.thread_time()
            result = function(*arguments)
            kernel_seconds.append(time.thread_time() - start_time)
            return result

        return call_timed

    def compile_timed_entry(*arguments: Any, **options: Any) -> Callable[..., Any]:
        entry = compile_entry(*arguments, **options)
        return add_timer(entry) if options["takes_addresses"] else entry  # the rollout, scoring and breeding kernels

    learner, domain = WORKLOADS["large"]
    with (
        mock.patch.object(_compile, "_compile", compile_timed_entry),
        mock.patch.object(Breeder, "rank_individuals", add_timer(Breeder.rank_individuals)),  # two GIL-free calls
        mock.patch.dict(_compile._entries, clear=True),
        mock.patch.object(threads, "count_usable_cores", lambda: core_count),
        mock.patch.object(threads.ThreadScheduler, "record_seconds", lambda *_: None),  # keeps the maximum count
        ThreadPoolExecutor(core_count) as pool,
    ):
        trial, samples = learner.trial(domain, method, 0, core_count), []
        trial.pool = pool if core_count > 1 else None
        for _ in range(learner.generations):
            kernel_seconds.clear()
            start_time = time.process_time()
            trial.step()
            samples.append((time.process_time() - start_time - sum(kernel_seconds), sum(kernel_seconds)))
    serial_seconds, concurrent_seconds = map(statistics.median, zip(*samples, strict=True))
    return serial_seconds, concurrent_seconds


def print_serial_share(method: Shaping) -> None:
    block_count = WORKLOADS["large"][0].population // WIDTH
    for core_count in (1, 2, THREAD_COUNT):
        serial_seconds, concurrent_seconds = measure_generation(method, core_count)
        total_seconds = serial_seconds + concurrent_seconds
        bound = total_seconds / (serial_seconds + concurrent_seconds / min(core_count, block_count))
        print(
            f"large {method.label}, split for {core_count} cores: {1e3 * serial_seconds:.2f} of "
            f"{1e3 * total_seconds:.1f} ms are serial, {serial_seconds / total_seconds:.1%}; "
            f"Amdahl's bound with {block_count} blocks is {bound:.1f}",
            flush=True,
        )


def main() -> None:
    parts = sys.argv[1:] or ["speedup", "serial"]
    for method in (G(), Dpp()):
        for name in WORKLOADS if "speedup" in parts else ():
            print_speedup(name, method)
        if "serial" in parts:
            print_serial_share(method)


if __name__ == "__main__":
    main()
