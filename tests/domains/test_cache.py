"""Compiled code is reused when nothing changed, and never after an edit."""

import logging
from typing import NamedTuple

import numpy as np
import pytest

from ccea import CCEA, credit, rollout
from domains import ConstantAction, LAssembly, RoverDomain, lanes
from fitness_shaping import D, Dpp
from tests.factories import make_convoy, run_python

CALLEE = """
from domains.lanes import kernel
SCALE = 2.0
@kernel
def inner(x):
    return x * SCALE + 1.0
"""
CALLER = """
import logging
from typing import NamedTuple
import callee
from domains import lanes

class World(NamedTuple):
    start: float
    def value(self):
        return callee.inner(lanes.spread(self.start))

def entry(world, out):
    out[0] = world.value()

def compute():
    out = lanes.zeros(1)
    lanes.specialise(entry, World(3.0), out)(World(3.0), out)
    return lanes.floats(out)[0, 0]
"""
PRINT_RESULT = "logging.basicConfig(); logging.getLogger('ccea').setLevel('DEBUG'); print(compute())"


@pytest.mark.slow
def test_a_second_process_hits_the_cache_until_a_callee_is_edited(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER + PRINT_RESULT)

    def run_caller(callee):
        (tmp_path / "callee.py").write_text(callee)
        process = run_python("-B", "caller.py", cwd=tmp_path, CCEA_CACHE_DIR=tmp_path / "cache")
        return float(process.stdout), "compiling" in process.stderr

    assert run_caller(CALLEE) == (7, True)
    assert run_caller("# a comment\n" + CALLEE) == (7, False)
    assert run_caller(CALLEE.replace("+ 1.0", "- 1.0")) == (5, True)
    assert run_caller(CALLEE.replace("2.0", "4.0")) == (13, True)
    for path in (tmp_path / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert run_caller(CALLEE) == (7, True)


def test_code_redefined_in_a_notebook_is_never_stale():
    namespace = {"__name__": __name__}
    exec(CALLEE + CALLER.replace("import callee", "").replace("callee.", ""), namespace)
    assert namespace["compute"]() == 7
    exec("SCALE = 3.0", namespace)
    assert namespace["compute"]() == 10
    exec("@kernel\ndef inner(x): return -x", namespace)
    assert namespace["compute"]() == -3
    exec("class World(NamedTuple):\n start: float\n def value(self): return lanes.spread(42)", namespace)
    assert namespace["compute"]() == 42
    exec("import numpy\nTABLE = numpy.ones(2)\nWorld.value = lambda self: lanes.spread(TABLE[1])", namespace)
    assert namespace["compute"]() == 1
    namespace["TABLE"][1] = 5
    assert namespace["compute"]() == 5
    namespace["World"].value.__code__ = (lambda self: lanes.spread(6)).__code__  # as IPython's autoreload does
    assert namespace["compute"]() == 6


def test_a_patched_constant_of_a_built_in_domain_takes_effect(monkeypatch):
    def get_start_position():
        return rollout(LAssembly(steps=1), ConstantAction()).start[-1].tolist()

    assert get_start_position() == [150, 180]
    monkeypatch.setattr("domains.assembly.kernels.START", (300.0, 400.0))
    assert get_start_position() == [300, 400]


def test_an_unwritable_cache_logs_one_warning_and_still_compiles(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CCEA_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert lanes.compiled(lambda x: x + 1)(1) == 2
    assert lanes.compiled(lambda x: x + 2)(1) == 3
    assert caplog.text.count("CCEA_CACHE_DIR") == 1


def test_sizes_and_settings_do_not_recompile(tmp_path, monkeypatch, caplog):
    CCEA(generations=2).run(RoverDomain(), D())
    monkeypatch.setenv("CCEA_CACHE_DIR", str(tmp_path))
    caplog.set_level(logging.DEBUG, "ccea")
    domain = RoverDomain(
        rovers=3,
        coupling=(2, 3),
        radius=None,
        size=9,
        steps=3,
        sectors=6,
        sensing_range=5,
        randomize=True,
        timing="sum",
        poi_score="product",
    )
    learner = CCEA(
        generations=2,
        population=5,
        hidden=(3, 3),
        episodes=3,
        selection="tournament",
        crossover="uniform",
        mutation="gaussian",
        mutation_rate=1,
        teams="hall_of_fame",
    )
    learner.run(domain, Dpp(), seed=2**62, threads=2)
    assert "compiling" not in caplog.text


def test_an_attribute_is_not_confused_with_a_global_of_the_same_name():
    namespace = {"__name__": "script", "score": 1, "scale": 1}
    exec("def method(batch): return [batch.score * scale for _ in range(2)]", namespace)
    before = lanes.compute_fingerprint(namespace["method"]).digest
    namespace["score"] = 2
    assert lanes.compute_fingerprint(namespace["method"]).digest == before
    namespace["scale"] = 2
    assert lanes.compute_fingerprint(namespace["method"]).digest != before


ENTRY = """
import enum, numba, numpy as np
from typing import NamedTuple
from domains import lanes
from domains.lanes import kernel

class Reward(enum.Enum):
    NEAR = {0}
class Tables:
    _rows = [{0}]
def plain(x):
    return x * {0}
jitted = numba.njit(plain)

@lanes.formula
def scaled(x):
    return x * Tables._rows[0]
def by_enum(out): out[0] = Reward.NEAR.value
def by_formula(out): out[0] = scaled(1.0)
def by_numba(out): out[0] = jitted(1.0)

for entry in (by_enum, by_formula, by_numba):
    lanes.specialise(entry, out := lanes.zeros(1))(out)
    print(lanes.floats(out)[0, 0])
"""


def test_values_behind_enums_classes_and_other_compilers_are_never_stale(tmp_path):
    for value in (2.0, 3.0):
        assert run_python("-c", ENTRY.format(value), CCEA_CACHE_DIR=tmp_path).stdout.split() == [str(value)] * 3
    assert {path.name.partition("-")[0] for path in tmp_path.iterdir()} == {"by_enum"}


def test_the_driver_uses_a_method_that_is_reassigned_on_its_class():
    domain = make_convoy()
    world_class, before = type(domain.world(0)), rollout(domain, ConstantAction()).positions
    world_class.step = type(make_convoy("speed = 0.5", "speed = 0.1").world(0)).step
    assert not np.array_equal(rollout(domain, ConstantAction()).positions, before)


def read_element(table, out):
    out[0] = table[1, 1]


def test_each_array_layout_is_compiled_separately():
    matrix, out = np.arange(12, dtype=np.float32).reshape(3, 4), lanes.zeros(1)
    for table in (matrix, matrix.T, matrix.T[:3], matrix[:, ::2], np.broadcast_to(matrix[0], (2, 4))):
        lanes.specialise(read_element, table, out)(table, out)
        assert lanes.floats(out)[0, 0] == table[1, 1]


class ConstantProbe(NamedTuple):
    value: float

    def measure(self, world, record, out):
        out[0, 0] = self.value


def test_a_probe_is_compiled_for_the_types_of_each_call():
    def compute_fitness(batch):
        return batch.measure(ConstantProbe(1), 1) + batch.measure(ConstantProbe(0.5), 1)

    assert credit(RoverDomain(rovers=1), compute_fitness, [[(1, 1)]]) == 1.5
