"""Measure every learner's environment steps per second on one core, without compilation and evaluation.

The learners of a task alternate for several rounds, and the fastest round of each counts. Run it on an idle machine.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

from tasks import CCEA_LEARNERS, TASKS, Task, load_or_measure, parse_task_names, pin_to_one_core

from domains import Domain
from fitness_shaping import G

ROUND_COUNT, SECONDS_PER_ROUND = 4, 0.4
#: IPPO returns to Python after this many updates, so that the overhead of a call is negligible.
UPDATES_PER_CALL = 4
#: Starts a new run, and yields its cumulative environment steps after each piece of work.
StepCounter = Callable[[], Iterator[int]]


def count_ccea_steps(domain: Domain, learner_name: str) -> Iterator[int]:
    trial = CCEA_LEARNERS[learner_name].trial(domain, G(), 0)
    while True:
        trial.step()
        yield trial.rollouts * domain.spec.steps


def make_ippo_counter(domain: Domain, learner_name: str) -> StepCounter:
    import jax
    from ippo import IPPO, STEPS_PER_UPDATE

    learner, key, update_count = IPPO(domain, learner_name), jax.random.key(0), 10**4
    initial_state = learner.initialise_state(key, key, key)

    def count_steps() -> Iterator[int]:
        state = initial_state
        for start in range(0, update_count, UPDATES_PER_CALL):
            stop = start + UPDATES_PER_CALL
            state = jax.block_until_ready(learner.run_updates(state, key, start, stop, update_count, 2.5e-3))
            yield stop * STEPS_PER_UPDATE

    return count_steps


def measure_steps_per_second(count_steps: StepCounter) -> float:
    start = time.process_time()
    step_count = next(count for count in count_steps() if time.process_time() - start >= SECONDS_PER_ROUND)
    return step_count / (time.process_time() - start)


def measure_task(task: Task) -> list[dict[str, float]]:
    """Return one row per round. The first round also compiles, so it is the slowest."""
    counters = {name: make_ippo_counter(task.domain, name) for name in task.ippo_budgets}
    counters |= {name: partial(count_ccea_steps, task.domain, name) for name in task.ccea_learner_names}
    return [{name: measure_steps_per_second(counter) for name, counter in counters.items()} for _ in range(ROUND_COUNT)]


if __name__ == "__main__":
    pin_to_one_core()
    for task_name in parse_task_names(__doc__):
        load_or_measure(f"{task_name}; throughput", partial(measure_task, TASKS[task_name]))
