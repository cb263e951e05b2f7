"""The examples in the docstrings of the three packages."""

import doctest
import importlib
import re

import pytest

from tests.factories import ROOT

PPO_PACKAGE = "ccea.learners.ppo"
MODULE_NAMES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in ("ccea", "domains", "fitness_shaping")
    for path in sorted((ROOT / package).rglob("*.py"))
    if re.search(r"^ *>>> ", path.read_text(encoding="utf-8"), re.MULTILINE)
]


@pytest.mark.parametrize(
    "module_name",
    [pytest.param(name, marks=[pytest.mark.slow] * name.startswith(PPO_PACKAGE)) for name in MODULE_NAMES],
)
def test_docstring_examples(module_name, tmp_path, monkeypatch):
    if module_name.startswith(PPO_PACKAGE):
        pytest.importorskip("stable_baselines3")
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(importlib.import_module(module_name), verbose=False, optionflags=doctest.ELLIPSIS)
    assert outcome.attempted and not outcome.failed
