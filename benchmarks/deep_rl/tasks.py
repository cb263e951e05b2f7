"""The tasks, each learner's budget on them, and the storage of measurements."""

import argparse
import json
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ccea
from domains import Domain, Foraging, SimpleFormation, SimpleLine, SimpleSpread, SpeakerListener

OUTPUT_DIRECTORY = Path("results/deep_rl")
TEST_EPISODE_COUNT = 2048
DENSE_IPPO, ATTENTION_IPPO = "IPPO, dense", "IPPO, attention"
DEFAULT_CCEA, SEED_COUNT = "CCEA", 10
#: All but the default run only on the held-out tasks. The budget is in steps, so `generations` is never reached.
CCEA_LEARNERS = {
    DEFAULT_CCEA: ccea.CCEA(generations=10**9),
    "CCEA, dense": ccea.CCEA(generations=10**9, policy=ccea.Dense()),
    "CCEA, no sharing": ccea.CCEA(generations=10**9, sharing="none"),
}
#: The candidates of each policy. The attention actor has far fewer weights, and needs larger rates.
DENSE_RATES, ATTENTION_RATES = (2.5e-4, 1e-3, 2.5e-3, 5e-3), (2.5e-3, 5e-3, 1e-2, 2.5e-2)
#: The approximate ratio of the steps at consecutive checkpoints.
_CHECKPOINT_RATIO = 1.4
Rows = list[dict[str, float]]


class Budget(NamedTuple):
    """The runs of IPPO with one policy on one task."""

    step_count: int
    seed_count: int
    #: If there are several, the best is selected on a separate seed.
    learning_rates: tuple[float, ...]


class Task(NamedTuple):
    domain: Domain
    ccea_step_count: int
    ippo_budgets: dict[str, Budget]
    #: The mean final return and the steps of dense IPPO with the best of `DENSE_RATES`, whose curves were not stored.
    recorded_result: tuple[float, int] | None = None
    #: The decimals with which returns are printed and compared.
    decimals: int = 1

    @property
    def is_held_out(self) -> bool:
        """Whether the task was added after `CCEA`'s defaults had been selected."""
        return self.recorded_result is None

    @property
    def ccea_learner_names(self) -> list[str]:
        return list(CCEA_LEARNERS) if self.is_held_out else [DEFAULT_CCEA]


def _make_budgets(dense: tuple[int, int], attention: tuple[int, int], is_held_out: bool = False) -> dict[str, Budget]:
    """Return the budgets, given (steps, seeds) for each policy. Dense IPPO is tuned only on held-out tasks."""
    return {
        DENSE_IPPO: Budget(*dense, DENSE_RATES if is_held_out else (2.5e-3,)),
        ATTENTION_IPPO: Budget(*attention, ATTENTION_RATES),
    }


SPREAD, LARGE_SPREAD = "spread, 3 agents", "spread, 10 agents"
TASKS = {
    SPREAD: Task(SimpleSpread(), 5 * 10**6, _make_budgets((10**7, 1), (500_000, 3)), (-33.0, 10**7)),
    LARGE_SPREAD: Task(SimpleSpread(agents=10), 500_000, _make_budgets((0, 0), (100_000, 1)), (-509, 5 * 10**6), 0),
    "speaker and listener": Task(
        SpeakerListener(), 22 * 10**6, _make_budgets((10**7, 1), (500_000, 3)), (-15.4, 10**7)
    ),
    "foraging, 2 agents, forced": Task(
        Foraging(cooperative=True), 10**7, _make_budgets((10**6, 1), (300_000, 3)), (1.0, 10**7), 2
    ),
    "foraging, 3 agents": Task(
        Foraging(agents=3, foods=3, size=10), 10**7, _make_budgets((2 * 10**6, 1), (300_000, 3)), (0.97, 10**7), 2
    ),
    "formation": Task(SimpleFormation(), 5 * 10**6, _make_budgets((500_000, 1), (200_000, 1), is_held_out=True)),
    "line": Task(SimpleLine(), 5 * 10**6, _make_budgets((500_000, 1), (200_000, 1), is_held_out=True)),
}


def parse_task_names(description: str | None) -> list[str]:
    """Return the task names on the command line, or all if there is none."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    return parser.parse_args().tasks


def list_checkpoints(first: int, last: int) -> list[int]:
    """Return geometrically spaced integers from `first` to `last`."""
    count = 1 + math.ceil(math.log(last / first, _CHECKPOINT_RATIO))
    return np.unique(np.geomspace(first, last, count).round().astype(int)).tolist()


def pin_to_one_core() -> None:
    """Restrict the process to one core. Call it before importing JAX, which sizes its thread pool by the cores."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def load_or_measure(name: str, measure: Callable[[], Iterable[dict[str, float]]]) -> Rows:
    """Return the rows stored under `name`. If there are none, call `measure` and store its rows."""
    path = OUTPUT_DIRECTORY / f"{name}.json"
    if not path.exists():
        OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(list(measure())))
        print(name, json.loads(path.read_text())[-1], flush=True)
    return json.loads(path.read_text())
