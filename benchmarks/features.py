"""Time the features built on the engine, each against a baseline in the same run."""

import re
import runpy
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ccea
from ccea import CCEA, Dense, Recurrent, Sizes
from domains import AgentType, Foraging, FunctionTeam, LAssembly, PoiType, RoverDomain, Shepherding, SimpleSpread
from fitness_shaping import Batch, D, Dpp, G

TUTORIALS = Path(__file__).parent.parent / "docs/tutorials"
ROVERS = RoverDomain(coupling=3)
#: Float32 operations per tanh, and per gated unit excluding its two weighted sums.
TANH_OPERATIONS, GATE_OPERATIONS = 9, 3


def measure_min_seconds(*programs: Callable[[], object]) -> np.ndarray:
    def measure_seconds(program: Callable[[], object]) -> float:
        start_time = time.process_time()
        program()
        return time.process_time() - start_time

    return np.min([list(map(measure_seconds, programs)) for _ in range(6)], axis=0)


def run_first_example(page: str, output_directory: str) -> dict[str, Any]:
    script = Path(output_directory) / f"{page}.py"
    script.write_text(re.findall(r"```python\n(.*?)```", (TUTORIALS / f"{page}.md").read_text(), re.DOTALL)[0])
    return runpy.run_path(str(script))


def time_task_variants(output_directory: str) -> None:
    run = partial(CCEA(generations=300).run, progress=False)
    typed = RoverDomain(
        agent_types=[AgentType("digger", 7), AgentType("drone", 3)],
        poi_types=[PoiType("ore", 10, needs=["digger", "digger", "drone"])],
    )
    tasks = {
        "collision penalty": run_first_example("change_a_task", output_directory)["CarefulRovers"](coupling=3),
        "two types": typed,
        "a message": ROVERS.replace(messages=1),
    }
    for method in (G(), D(), Dpp()):
        base_seconds, *task_seconds = measure_min_seconds(
            *(partial(run, task, method) for task in (ROVERS, *tasks.values()))
        )
        print(
            method.label,
            {name: f"{base_seconds / seconds:.0%}" for name, seconds in zip(tasks, task_seconds, strict=True)},
        )


def time_python_callbacks(output_directory: str) -> None:
    flags, team = (
        run_first_example("plain_python", output_directory)["flags"],
        FunctionTeam(lambda observations: observations[:, :2]),
    )
    hosted, coded = measure_min_seconds(
        partial(CCEA(generations=4).run, flags, D(), progress=False), partial(ccea.evaluate, ROVERS, [team])
    )
    rollouts = CCEA(generations=4).run(flags, D()).rollouts[-1] + 2 * 64
    print(
        f"microseconds per step: NumpyDomain {1e6 * hosted / rollouts / 6:.0f}, FunctionTeam {1e6 * coded / 3200:.0f}"
    )


def time_recurrent_policies() -> None:
    """Time each policy as the run time minus the run time with a linear policy."""
    for units in (4, 8, 24):
        forms = [Dense(()), Dense((3 * units,)), Recurrent(units)]
        genomes = [np.random.default_rng(0).normal(0, 0.3, (512, 10, form.genes(Sizes(8, 2)))) for form in forms]
        programs = [
            partial(ccea.evaluate, ROVERS, form_genomes.astype(np.float32), policy=form)
            for form, form_genomes in zip(forms, genomes, strict=True)
        ]
        linear, dense, gated = measure_min_seconds(*programs)
        operations = np.add(
            [form_genomes.shape[2] for form_genomes in genomes],
            [0, 3 * units * TANH_OPERATIONS, units * (2 * TANH_OPERATIONS + GATE_OPERATIONS)],
        )
        ratio = (
            (gated - linear) / (operations[2] - operations[0]) / ((dense - linear) / (operations[1] - operations[0]))
        )
        print(f"{units} gated units cost {ratio:.2f} times a dense network's time per operation")


def time_vector_environment() -> None:
    for domain in (RoverDomain(), RoverDomain(steps=1000), SimpleSpread(), Foraging()):
        for method in (G(), D()):
            envs = ccea.to_vector_env(domain, method)
            envs.reset(seed=0)
            actions = [envs.action_space.sample() for _ in range(50)] * 20
            (seconds,) = measure_min_seconds(
                lambda envs=envs, actions=actions: [envs.step(action)[1].sum() for action in actions]
            )
            print(f"{domain}, {method}: {256 * domain.spec.agents * len(actions) / seconds / 1e6:.1f} million a second")


def time_stored_teams(output_directory: str) -> None:
    learner, unseen = CCEA(generations=1, population=2), ROVERS.replace(randomize=True)
    results = ccea.Campaign(ROVERS, G(), learner, seeds=1000).run(output_directory, workers=1, progress=False)
    genomes = np.array([results.team_of(key).genomes for key in results.keys])
    stored, rollouts = measure_min_seconds(partial(results.evaluate, unseen), partial(ccea.evaluate, unseen, genomes))
    print(f"1,000 stored teams on 64 episodes: {stored:.2f} s, {stored / rollouts:.2f} times their rollouts")


def time_strategy_update() -> None:
    for domain in (RoverDomain(randomize=True), SimpleSpread()):
        trial = CCEA().trial(domain, D(), 0)
        renew = partial(trial.search.update.renew, trial.search.for_update)
        generation_seconds, update_seconds = measure_min_seconds(
            *(partial(timeit.timeit, function, number=100) for function in (trial.step, renew))
        )
        print(f"{domain}: noise and update are {update_seconds / generation_seconds:.0%} of a generation")


def time_single_calls() -> None:
    team = CCEA(generations=1).run(ROVERS).team
    calls = (
        partial(ccea.rollout, ROVERS, team),
        partial(ccea.credit, ROVERS, Dpp(), ccea.rollout(ROVERS, team).positions),
    )
    rollout, credit = 1e4 * measure_min_seconds(*(partial(timeit.timeit, call, number=100) for call in calls))
    print(f"microseconds per call: rollout {rollout:.0f}, credit {credit:.0f}")


def measure_lane_utilization() -> None:
    """Print the fraction of steps in which a lane is active. It idles until its block's longest episode ends."""
    lengths = []

    def record_lengths(batch: Batch) -> Any:
        if len(batch.steps) % 16 == 0:  # excludes the small batches of the row-independence check
            lengths.append(batch.steps.reshape(-1, 16))
        return batch.score

    for domain, generations in ((Shepherding(sheep=15), 150), (LAssembly(), 100)):
        CCEA(generations=generations).run(domain, record_lengths, progress=False)
        latest = np.concatenate(lengths[-20:])
        regrouped = np.concatenate([np.sort(batch_lengths, None).reshape(-1, 16) for batch_lengths in lengths[-20:]])
        actual_utilization, sorted_utilization = (
            blocks.mean() / blocks.max(1).mean() for blocks in (latest, regrouped)
        )
        print(f"{domain}: lane utilization {actual_utilization:.0%}; {sorted_utilization:.0%} if sorted by length")


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        time_strategy_update()
        time_single_calls()
        measure_lane_utilization()
        time_task_variants(temporary_directory)
        time_python_callbacks(temporary_directory)
        time_recurrent_policies()
        time_vector_environment()
        time_stored_teams(temporary_directory)


if __name__ == "__main__":
    main()
