"""A digest of all the code and data that a function or class references, directly or indirectly.

It inspects live objects instead of files, so it also covers code from a notebook cell.
"""

import dis
import hashlib
import site
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

#: The packages of this project.
PACKAGES = ("ccea", "domains", "fitness_shaping")
#: These are identified by name only. A cache that is keyed by a fingerprint must add their versions to the key.
_LIBRARIES = ("numpy", "numba", "llvmlite", "pydantic", "pydantic_core")
_SCALAR_TYPES = (int, float, complex, str, bytes, bool, type(None))
#: Objects, each with the names of the attributes that may be read from it.
ReachedObjects = list[tuple[Any, tuple[str, ...]]]
#: The most recent code object with each digest. Index errors in cached code use it to find their source line.
code_by_digest: dict[str, CodeType] = {}


def is_built_in(code: Any) -> bool:
    """Return whether a function or class is defined in this project's packages."""
    return _get_module_name(code).partition(".")[0] in PACKAGES


def _get_module_name(code: Any) -> str:
    """Return the name of the defining module. `__module__` is unreliable, since `functools.wraps` changes it."""
    return str(code.__globals__.get("__name__") if isinstance(code, FunctionType) else code.__module__)


def list_source_lines(code: CodeType) -> list[int]:
    """Return the sorted numbers of the source lines that have instructions."""
    return sorted({line for _, _, line in code.co_lines() if line is not None})


@cache
def digest_code(code: CodeType) -> tuple[str, tuple[str, ...]]:
    """Return the digest of a code object, and the names that it uses. Comments and blank lines are ignored."""
    line_indices = {line: index for index, line in enumerate(list_source_lines(code))}
    layout = [(start, line_indices.get(line or -1)) for start, _, line in code.co_lines()]
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    digest = hashlib.sha256(code.co_code + repr((code.co_names, parameters, layout)).encode())
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner, inner_names = digest_code(constant)
            digest.update(inner.encode())
            names += inner_names
        else:
            digest.update(repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant).encode())
    return digest.hexdigest(), tuple(dict.fromkeys(names))


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


@cache
def list_global_names(code: CodeType) -> tuple[str, ...]:
    """Return the global names that a code object loads, excluding attribute names."""
    loads = [
        instruction.argval
        for instruction in dis.get_instructions(code)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    ]
    names = [name for name in loads if not _is_dunder(name)]
    names += [
        name for constant in code.co_consts if isinstance(constant, CodeType) for name in list_global_names(constant)
    ]
    return tuple(dict.fromkeys(names))


def _get_package_file(package: str) -> str:
    return str(getattr(sys.modules.get(package), "__file__", None) or "")


@cache
def _is_standard_library(package: str) -> bool:
    """Return whether `package` is in the standard library, and not shadowed by a user's file of the same name."""
    file = _get_package_file(package)
    return package in sys.stdlib_module_names and (not file or file.startswith(sysconfig.get_path("stdlib")))


def list_installed_packages() -> tuple[str, ...]:
    """Return the names of the imported top-level packages that are in a site-packages directory."""
    site_directories = (*site.getsitepackages(), site.getusersitepackages())
    roots = [name for name in list(sys.modules) if "." not in name and name != "__main__"]
    return tuple(name for name in roots if _get_package_file(name).startswith(site_directories))


@dataclass(frozen=True)
class Fingerprint:
    """The result of `compute_fingerprint`."""

    #: 32 hexadecimal digits.
    digest: str
    #: Whether every referenced object could be inspected. If not, equal digests do not imply equal code.
    is_complete: bool
    #: The objects that were visited.
    reached: ReachedObjects


class _ObjectWalker:
    """Traverses an object graph, and collects in `parts` everything that determines its behaviour."""

    def __init__(self, opaque: tuple[str, ...], has_hidden_code: Callable[[Any], bool]) -> None:
        self.parts: list[Any] = []
        self.reached: ReachedObjects = []
        self.is_complete = True
        self._visit_order: dict[Any, int] = {}
        self._opaque = tuple(f"{name}." for name in (*opaque, *_LIBRARIES))
        self._has_hidden_code = has_hidden_code

    def _is_opaque(self, module: str) -> bool:
        return f"{module}.".startswith(self._opaque) or _is_standard_library(module.partition(".")[0])

    def visit(self, value: Any, names: tuple[str, ...]) -> None:
        """Add `value` and its references. `names` are the attributes that the referring code may read from it."""
        visit_key = id(value), names if isinstance(value, ModuleType) else ()
        if type(value) in _SCALAR_TYPES or isinstance(value, np.generic | np.dtype):
            self.parts.append(value)
        elif isinstance(value, FunctionType | type) and self._is_opaque(_get_module_name(value)):
            self.parts.append((_get_module_name(value), value.__qualname__))
        elif visit_key in self._visit_order:
            self.parts.append([self._visit_order[visit_key]])
        else:
            # Tuples and bound methods are visited every time, because their identity is an implementation detail.
            if not isinstance(value, tuple | MethodType):
                self._visit_order[visit_key] = len(self._visit_order)
            self.reached.append((value, names))
            self.is_complete &= not self._has_hidden_code(value)
            if isinstance(value, FunctionType):
                digest, names = digest_code(value.__code__)
                code_by_digest[digest] = value.__code__
            label, members = self._get_members(value, names)
            self.parts.append(label)
            for member in members:
                self.visit(member, names)

    def _get_members(self, value: Any, names: tuple[str, ...]) -> tuple[Any, list[Any]]:
        """Return a label for a compound value, and the objects that it references."""
        if isinstance(value, ModuleType):
            attributes = {} if self._is_opaque(value.__name__) else vars(value)
            self.is_complete &= "__getattr__" not in attributes
            return value.__name__, [attributes[name] for name in names if name in attributes]
        if isinstance(value, FunctionType):
            return _get_function_members(value)
        if isinstance(value, type):
            attributes = {
                name: member for name, member in sorted(vars(value).items()) if _affects_behaviour(name, member)
            }
            return (value.__name__, list(attributes)), [*attributes.values(), *value.__bases__]
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return value.shape, value.ravel().tolist()
            return (value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()), []
        if isinstance(value, tuple | list):
            return len(value), [type(value), *value]
        if isinstance(value, dict):
            return len(value), [*value, *value.values()]
        if isinstance(value, set | frozenset):
            return len(value), sorted(value, key=repr)
        if isinstance(value, BuiltinFunctionType | np.ufunc):
            return (getattr(value, "__module__", None), value.__name__), [getattr(value, "__self__", None)]
        if (wrapped := _unwrap(value)) is not None:
            return type(value).__name__, wrapped
        return type(value).__name__, self._get_state(value)

    def _get_state(self, value: Any) -> list[Any]:
        """Return the state of a generic object: its attributes, or what pickle would store."""
        if (
            hasattr(value, "__dict__")
            and not self._is_opaque(_get_module_name(type(value)))
            and not _has_slots(type(value))
        ):
            return [type(value), vars(value)]
        try:
            reduction = value.__reduce_ex__(4)
        except Exception:  # unpicklable types raise different exceptions
            self.is_complete = False
            return []
        if isinstance(reduction, str):
            return [reduction]
        # Elements 3 and 4 are iterators over the items of a container.
        return [type(value), *reduction[:3], *(list(items or ()) for items in reduction[3:5])]


def _has_slots(cls: type) -> bool:
    """Return whether instances of `cls` may have state outside their `__dict__`."""
    return any(vars(base).get("__slots__") for base in cls.__mro__ if base.__module__ != "pydantic.main")


def _get_function_members(function: FunctionType) -> tuple[Any, list[Any]]:
    namespace = function.__globals__
    members = [namespace[name] for name in list_global_names(function.__code__) if name in namespace]
    members += get_closure_values(function)
    members += [function.__defaults__, function.__kwdefaults__, vars(function)]
    integer_parameters = [name for name, annotation in function.__annotations__.items() if annotation is int]
    return (digest_code(function.__code__)[0], integer_parameters), members


def get_closure_values(function: FunctionType) -> list[Any]:
    """Return the values of the free variables of `function`."""
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the cell is empty
            values.append(cell.cell_contents)
    return values


def _unwrap(value: Any) -> list[Any] | None:
    """Return the objects that a decorator or a bound method wraps, or `None` for any other object."""
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, staticmethod | classmethod) or (callable(value) and "__wrapped__" in dir(value)):
        return [value.__wrapped__]
    return None


def _affects_behaviour(name: str, member: Any) -> bool:
    """Return whether a class attribute can affect behaviour, as opposed to being interpreter metadata."""
    if _is_dunder(name):
        return isinstance(member, FunctionType)
    return name != "_abc_impl" and type(member).__name__ not in ("member_descriptor", "_tuplegetter")


def compute_fingerprint(
    *values: Any, opaque: tuple[str, ...] = (), has_hidden_code: Callable[[Any], bool] = lambda value: False
) -> Fingerprint:
    """Compute a digest that changes whenever code or data that `values` reference does.

    Args:
        *values: Functions, classes and any other objects.
        opaque: Packages whose code is identified by name only.
        has_hidden_code: A predicate for objects whose code cannot be inspected. They make the result incomplete.

    Returns:
        The digest, whether it is complete, and the visited objects.
    """
    walker = _ObjectWalker(opaque, has_hidden_code)
    try:
        walker.visit(values, ())
    except RecursionError:
        walker.is_complete = False
    return Fingerprint(hashlib.sha256(repr(walker.parts).encode()).hexdigest()[:32], walker.is_complete, walker.reached)
