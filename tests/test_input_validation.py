"""Invalid values for every setting, and runs that exceed the memory limit."""

import sys

import numpy as np
import pytest

import ccea
import domains
import fitness_shaping
from domains import RoverDomain
from domains.settings import Settings
from tests.factories import run_python

REQUIRED_SETTINGS = {
    "Fixed": {"team": domains.ConstantAction()},
    "Lesson": {"domain": RoverDomain(), "score": 1},
    "Curriculum": {"lessons": [ccea.Lesson(RoverDomain(), 1)]},
    "PettingZooDomain": {"make_env": dict},
    "Method": {"shaping": fitness_shaping.G(), "learner": ccea.CCEA()},
    "AgentType": {"name": "a", "count": 1},
    "PoiType": {"name": "a", "count": 1},
    "EntityGroup": {"name": "a", "start": 0, "count": 1},
    "EntityLayout": {"scalars": (0,)},
    "FunctionTeam": {"function": len},
    "NumpyDomain": dict.fromkeys(("reset", "observe", "step", "score"), len),
    "WeightedSum": {"terms": [(1, fitness_shaping.G())]},
    "Schedule": {"stages": [(0, fitness_shaping.G())]},
    "Custom": {"function": len},
    "Table": {"states": 2, "weights": (1,)},
    "Wave": {"signal": "alpha"},
    "Cusp": {"signal": "alpha"},
}
PUBLIC_OBJECTS = [getattr(package, name) for package in (ccea, domains, fitness_shaping) for name in package.__all__]
SETTINGS_CLASSES = [
    settings_class
    for settings_class in PUBLIC_OBJECTS
    if isinstance(settings_class, type)
    and issubclass(settings_class, Settings)
    and not settings_class.__abstractmethods__
]


@pytest.mark.parametrize("settings_class", SETTINGS_CLASSES, ids=lambda settings_class: settings_class.__name__)
def test_invalid_value_is_rejected_with_the_setting_name(settings_class):
    defaults = settings_class(**REQUIRED_SETTINGS.get(settings_class.__name__, {}))
    for name in settings_class.model_fields:
        for value in (np.nan, -np.inf, 1e300, 10**400, object(), {"a": 1}, [[[[1]]]]):
            with pytest.raises(ValueError, match=name):
                defaults.replace(**{name: value})


@pytest.mark.parametrize("settings_class", SETTINGS_CLASSES, ids=lambda settings_class: settings_class.__name__)
def test_numpy_values_and_lists_equal_python_scalars_and_tuples(settings_class):
    defaults = settings_class(**REQUIRED_SETTINGS.get(settings_class.__name__, {}))
    for name, value in defaults:
        if isinstance(value, int | float | str):
            assert defaults.replace(**{name: np.array(value)[()]}) == defaults
        elif isinstance(value, tuple):
            assert defaults.replace(**{name: list(value)}) == defaults


OVERSIZED_RUNS_SCRIPT = """
import resource, time
from ccea import *
from domains import *
from fitness_shaping import *

rovers = RoverDomain()
with open("/proc/self/statm") as statm:
    resource.setrlimit(resource.RLIMIT_AS, (int(statm.read().split()[0]) * 4096 + 2 * 10**9,) * 2)
for learner, domain, method in [
    (CCEA(population=10**6, hidden=(1000,)), rovers, G()),
    (CCEA(hidden=(10**9, 10**9)), rovers, G()),
    (CCEA(), RoverDomain(steps=10**9, rovers=10**4, pois=10**5, coupling=500), G()),
    (CCEA(episodes=10**9), RoverDomain(randomize=True), G()),
    (CCEA(memory_limit=1e-4), rovers, G()),
    (CCEA(update="cma", hidden=(1000,)), rovers, G()),
    (CCEA(), Beach(agents=10**4), Dpp()),
    (CCEA(), Beach(sections=1000), ApproxD()),
    (QLearning(), Beach(agents=10**4), CLEAN()),
    (QLearning(), FlagCollection(steps=10**9), G()),
    (DQN(memory=10**9), LAssembly(), G()),
    (Fixed(ConstantAction()), Shepherding(steps=10**9), G()),
]:
    start_time = time.process_time()
    try:
        learner.run(domain, method)
    except ValueError as error:
        print(time.process_time() - start_time, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_oversized_run_is_rejected_quickly_and_before_allocation():
    error_lines = run_python("-c", OVERSIZED_RUNS_SCRIPT).stdout.splitlines()
    assert len(error_lines) == 12
    assert all(float(line.split()[0]) < 1 and "above memory_limit" in line for line in error_lines), error_lines
