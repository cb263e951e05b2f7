"""Finds imported classes and functions by name. Nothing is imported, so reading a file never runs code."""

import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from domains.lanes import PACKAGES


def _iterate_subclasses(base: Any) -> Iterator[type]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _iterate_subclasses(subclass)


def find_subclasses(base: type, class_name: str) -> list[Any]:
    """Return the subclasses of `base` that are named `class_name`. A redefinition precedes the class it replaces."""
    return list(dict.fromkeys(cls for cls in _iterate_subclasses(base) if cls.__name__ == class_name))[::-1]


def find_functions(function_name: str) -> list[Any]:
    """Return the functions named `function_name` at the top level of imported modules, `__main__` first."""
    modules = [sys.modules.get("__main__"), *list(sys.modules.values())]
    values = [vars(module).get(function_name) for module in modules if type(module) is ModuleType]
    return list(dict.fromkeys(value for value in values if type(value) is FunctionType))


def get_qualified_name(code: Any) -> str:
    """Return the dotted path of a class or function: `"domains.Beach"` for a public name of this project."""
    module_name, name = str(getattr(code, "__module__", "")), getattr(code, "__qualname__", "")
    package = module_name.partition(".")[0]
    is_public = package in PACKAGES and getattr(sys.modules[package], name, None) is code
    return f"{package if is_public else module_name}.{name}"


def find_by_qualified_name(qualified_name: str) -> Any:
    """Return the object at a dotted path in an imported module, or `None` if there is none."""
    first_name, *attribute_names = qualified_name.split(".")
    path, value = first_name, sys.modules.get(first_name)
    for name in attribute_names:
        path = f"{path}.{name}"
        value = getattr(value, name, None) or sys.modules.get(path)
    return value
