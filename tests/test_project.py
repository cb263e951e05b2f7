"""Project-wide invariants: import order, reproducibility, and the examples of the manual."""

import ast
import importlib
import platform
import re
from graphlib import TopologicalSorter

import numpy as np
import pytest

from tests import configurations
from tests.factories import ROOT, run_python

LAYERS = ["domains", "fitness_shaping", "ccea"]
SUBPACKAGES = ["tables", "figures", "policies", "rollouts", "learners", "storage", "analysis", "campaign", "bridges"]
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if "```python\n" in page.read_text()]


def list_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from [node.module] if isinstance(node, ast.ImportFrom) else (alias.name for alias in node.names)


def test_packages_import_only_lower_layers_and_only_lanes_imports_numba():
    for level, package in enumerate(LAYERS):
        for path in (ROOT / package).rglob("*.py"):
            forbidden_packages = LAYERS[level + 1 :] + ([] if "lanes" in path.parts else ["llvmlite", "numba"])
            assert not {name.partition(".")[0] for name in list_imported_modules(path)} & set(forbidden_packages), path


def list_imported_files(path):
    """Yield the project files that `path` imports, including inside functions and under `TYPE_CHECKING`."""
    for node in ast.walk(ast.parse(path.read_text())):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            module = getattr(node, "module", None)
            for name in (f"{module}.{alias.name}", module) if module else (alias.name,):
                stem = ROOT / name.replace(".", "/")
                if imported_file := next(
                    (file for file in (stem / "__init__.py", stem.with_suffix(".py")) if file.is_file()), None
                ):
                    yield imported_file
                    break


def test_there_are_no_import_cycles():
    graph = {path: set(list_imported_files(path)) for package in LAYERS for path in (ROOT / package).rglob("*.py")}
    assert ROOT / "ccea/files.py" in graph[ROOT / "ccea/policies/team.py"]
    TopologicalSorter(graph).prepare()


def test_subpackages_of_ccea_import_only_lower_layers():
    assert len(list((ROOT / "ccea").glob("[!_]*.py"))) <= 3
    for level, subpackage in enumerate(SUBPACKAGES):
        for path in (ROOT / "ccea" / subpackage).rglob("*.py"):
            imported_subpackages = {
                name.split(".")[1] for name in list_imported_modules(path) if name.startswith("ccea.")
            }
            assert imported_subpackages <= {"files", *SUBPACKAGES[: level + 1]}, path


def test_every_public_name_can_be_imported():
    for package in map(importlib.import_module, LAYERS):
        assert all(hasattr(package, name) for name in package.__all__)


@pytest.mark.parametrize("line", (ROOT / "tests/data/digests.txt").read_text().splitlines(), ids=lambda line: line[13:])
def test_seeded_run_matches_its_stored_digest(line):
    """After an intended change of results, regenerate the digests and add a changelog entry."""
    assert configurations.compute_digest(*dict(configurations.generate_configurations())[line[13:]]) == line[:12]


@pytest.mark.parametrize("script", sorted(ROOT.glob("tests/data/v2/manual/*.txt")), ids=lambda script: script.stem)
@pytest.mark.slow
def test_examples_of_the_released_manual_run(script, tmp_path):
    """One call needs the changelog's upgrade step: `cross_play` on a map per seed measured the change of map."""
    source = script.read_text()
    if script.stem == "campaigns":
        source = source.replace("cross_play()", "cross_play(larger)")
    (tmp_path / "example.py").write_text(source)
    run_python("example.py", cwd=tmp_path, MPLBACKEND="agg")


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=pytest.mark.slow if page.parent != ROOT else (), id=page.name) for page in PAGES]
)
def test_examples_in_the_docs_run(page, tmp_path):
    if "import torch" in page.read_text():
        pytest.importorskip("torch")
    (tmp_path / "example.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    run_python("example.py", cwd=tmp_path, MPLBACKEND="agg")


DIGEST_SCRIPT = """
import hashlib
from ccea import CCEA
from domains import RoverDomain
from fitness_shaping import Dpp
for options in ({}, {"randomize": True, "sectors": 5}):
    result = CCEA(generations=30).run(RoverDomain(coupling=3, **options), Dpp())
    print(hashlib.sha256(result.team.genomes.tobytes() + result.curve.tobytes()).hexdigest())
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="requires an x86 processor")
@pytest.mark.slow
def test_results_are_the_same_for_every_instruction_set():
    has_avx512 = np._core._multiarray_umath.__cpu_features__["AVX512F"]
    narrower_cpu = {"NUMBA_CPU_NAME": "haswell" if has_avx512 else "nehalem", "NUMBA_CPU_FEATURES": ""}
    assert run_python("-c", DIGEST_SCRIPT, **narrower_cpu).stdout == run_python("-c", DIGEST_SCRIPT).stdout


def test_interpreted_kernels_match_compiled_ones():
    script = """
import ccea
from domains import RoverDomain
from fitness_shaping import Dpp
from tests.factories import make_random_team
domain = RoverDomain(rovers=3, pois=3, coupling=2, steps=4, size=8, randomize=True)
episode = ccea.rollout(domain, make_random_team(domain))
print(episode.score, *ccea.credit(domain, Dpp(), episode))
ccea.CCEA(generations=2, population=3, validation_episodes=1, test_episodes=1).run(domain)
"""
    interpreted, compiled = (
        np.array(run_python("-c", script, NUMBA_DISABLE_JIT=disable_jit).stdout.split(), float)
        for disable_jit in (1, 0)
    )
    np.testing.assert_allclose(interpreted, compiled, rtol=1e-4)


def test_link_targets_in_the_manual_exist():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\(([^)#]+)", prose):
            assert target.startswith("https://") or (page.parent / target).exists(), (page, target)
