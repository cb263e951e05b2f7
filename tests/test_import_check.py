"""A user's module that hides `domains` or `fitness_shaping` is named in an `ImportError`."""

import shutil

import pytest

from tests.factories import ROOT, run_python

#: Setuptools' editable install adds such a finder, which Python consults after all directories of `sys.path`.
EDITABLE_INSTALL = """
import sys
from importlib.machinery import PathFinder

class EditableFinder:
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [{directory!r}])

sys.meta_path.append(EditableFinder)
"""
WHEEL_INSTALL = "import sys; sys.path.append({directory!r})\n"
for_each_install = pytest.mark.parametrize("install", [WHEEL_INSTALL, EDITABLE_INSTALL], ids=["wheel", "editable"])


def import_stub_project(install, tmp_path, user_file):
    """Import a copy of the project that has only the check, from a directory that contains `user_file`."""
    for path in ("site/ccea/__init__.py", "site/domains/__init__.py", "site/fitness_shaping/__init__.py", user_file):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    shutil.copy(ROOT / "ccea/_import_check.py", tmp_path / "site/ccea")
    script = install.format(directory=str(tmp_path / "site")) + "import ccea._import_check, domains.__init__"
    return run_python("-S", "-c", script, cwd=tmp_path, check=False, PYTHONPATH="")


@for_each_install
@pytest.mark.parametrize("user_file", ["domains.py", "domains/__init__.py", "fitness_shaping.py"])
def test_hiding_module_is_named(install, user_file, tmp_path):
    assert f"{tmp_path / user_file} hides the package" in import_stub_project(install, tmp_path, user_file).stderr


@for_each_install
def test_other_modules_are_accepted(install, tmp_path):
    assert import_stub_project(install, tmp_path, "my_domains.py").returncode == 0


def test_directory_without_init_is_named_only_where_it_hides_the_package(tmp_path):
    assert import_stub_project(WHEEL_INSTALL, tmp_path, "domains/maze.py").returncode == 0
    assert f"{tmp_path / 'domains'} hides" in import_stub_project(EDITABLE_INSTALL, tmp_path, "domains/maze.py").stderr


def test_ccea_checks_before_it_imports_domains(tmp_path):
    (tmp_path / "domains.py").touch()
    process = run_python("-c", "import ccea", cwd=tmp_path, check=False)
    assert f"ImportError: {tmp_path / 'domains.py'} hides the package 'domains'" in process.stderr
