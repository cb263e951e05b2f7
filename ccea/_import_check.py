"""Raises a clear `ImportError` if a user's module hides one of this project's other top-level packages."""

from importlib.util import find_spec
from pathlib import Path

for _name in ("domains", "fitness_shaping"):
    _spec = find_spec(_name)
    _expected = Path(__file__).parent.parent / _name / "__init__.py"
    if _spec is not None and not (_spec.origin and Path(_spec.origin).resolve() == _expected.resolve()):
        _actual = _spec.origin or ", ".join(_spec.submodule_search_locations or ())
        raise ImportError(f"{_actual} hides the package {_name!r} of ccea, in {_expected.parent}: rename it")
