"""What `help` shows for the public API."""

import inspect
import pydoc
import re

import pytest

import ccea
import domains
import fitness_shaping
from domains.docstrings import get_field_defaults

PUBLIC_OBJECTS = [getattr(package, name) for package in (ccea, domains, fitness_shaping) for name in package.__all__]
PUBLIC_CLASSES = list(filter(inspect.isclass, PUBLIC_OBJECTS))


def list_public_functions():
    """Yield each public function, and each public method that a public class defines or inherits from this project."""
    yield from ((function.__name__, function) for function in filter(inspect.isfunction, PUBLIC_OBJECTS))
    for cls in PUBLIC_CLASSES:
        for name, method in inspect.getmembers(cls, inspect.isroutine):
            package = (getattr(method, "__module__", None) or "").partition(".")[0]
            if not name.startswith(("_", "model_")) and package in ("ccea", "domains", "fitness_shaping"):
                yield f"{cls.__name__}.{name}", method


@pytest.mark.parametrize("cls", list(filter(get_field_defaults, PUBLIC_CLASSES)), ids=lambda cls: cls.__name__)
def test_help_describes_every_setting(cls):
    text = pydoc.render_doc(cls, renderer=pydoc.plaintext)
    undescribed = [name for name in get_field_defaults(cls) if not re.search(rf"\|      {name}: (?!Default)\S", text)]
    assert not undescribed


def test_every_public_function_has_a_docstring():
    assert not [name for name, function in list_public_functions() if not inspect.getdoc(function)]
