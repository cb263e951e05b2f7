"""Time whole generations through `CCEA.run` against the JAX baseline, alternating the two on one core.

python benchmarks/against_jax.py [--avx2] [--rounds N]

Times are the CPU time of the process, so that other processes disturb them little. JAX's programs are cached on disk.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from functools import partial

#: Generations per timed run, for ccea and for JAX. ccea runs more, because its cost changes as its teams learn.
GENERATIONS = {"small": (500, 100), "large": (20, 2)}
#: A variant of the baseline is timed again only if it took at most this many times as long as the fastest.
CONTENDER_RATIO = 1.25


def measure_seconds(run: Callable[[], object]) -> float:
    start_time = time.process_time()
    run()
    return time.process_time() - start_time


def select_contenders(programs: list[Callable[[], object]]) -> list[Callable[[], object]]:
    """Time each of the baseline's variants once, and return those that may be the fastest."""
    seconds = list(map(measure_seconds, programs))
    return [program for program, value in zip(programs, seconds, strict=True) if value < CONTENDER_RATIO * min(seconds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--avx2", action="store_true", help="restrict both programs to AVX2")
    parser.add_argument("--rounds", type=int, default=3, help="the number of runs, of which the best counts")
    arguments = parser.parse_args()
    if arguments.avx2:
        flags = "--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type= --xla_cpu_enable_fast_min_max=true"
        os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="", XLA_FLAGS=flags)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    # Both libraries read the environment and count the cores at import.
    import jax
    import jax_baseline

    from ccea import CCEA
    from domains import RoverDomain
    from domains.lanes import get_cache_directory
    from fitness_shaping import D, Dpp, G

    jax.config.update("jax_compilation_cache_dir", str(get_cache_directory() / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    print("Million agent-steps per second, best of", arguments.rounds)
    print(f"{'workload':9}{'method':7}{'ccea':>7}{'JAX':>7}{'ratio':>7}{'cost / G':>10}")
    ratios = []
    for name, workload in jax_baseline.WORKLOADS.items():
        domain = RoverDomain(
            rovers=workload["agents"], **{key: workload[key] for key in ("pois", "size", "steps", "coupling")}
        )
        (ccea_generations, jax_generations), rates = GENERATIONS[name], []
        learner = CCEA(
            generations=ccea_generations,
            population=workload["population"],
            hidden=(workload["hidden"],),
            survival=0.5,
            mutation="gaussian",
            inputs="raw",
        )
        agent_steps = workload["population"] * workload["agents"] * workload["steps"] / 1e6
        for method in (G(), D(), Dpp()):
            run = partial(learner.run, domain, method, progress=False)
            jax_programs = jax_baseline.build_variants(name, method.label, jax_generations)
            learner.replace(generations=1).run(domain, method, progress=False)  # compiles
            jax_programs = select_contenders(jax_programs)
            times = [(measure_seconds(run), min(map(measure_seconds, jax_programs))) for _ in range(arguments.rounds)]
            rate, jax_rate = (
                agent_steps * ccea_generations / min(pair[0] for pair in times),
                agent_steps * jax_generations / min(pair[1] for pair in times),
            )
            rates.append(rate)
            ratios.append(rate / jax_rate)
            print(
                f"{name:9}{method.label:7}{rate:7.1f}{jax_rate:7.1f}{ratios[-1]:7.2f}{rates[0] / rate:10.2f}",
                flush=True,
            )
    print(f"Geometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
