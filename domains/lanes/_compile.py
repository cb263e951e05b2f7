"""Entry points: the compiled functions that Python calls."""

import gc
import uuid
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.registry import cpu_target

from domains.lanes._cache import KernelCache, fingerprint_kernels
from domains.lanes._errors import KernelError, make_kernel_error
from domains.lanes._fingerprint import PACKAGES, compute_fingerprint, list_installed_packages
from domains.lanes._kernels import JIT_OPTIONS, discard_stale_translations, translation_errors
from domains.lanes._libraries import EntryLibrary
from domains.lanes._lowering import ENTRY_MIN_ARRAYS, EntryLowering, Lowering, is_passed_by_address, make_compiler
from domains.lanes._packing import Packer, erase_tuple_classes, wrap_entry, write_value
from domains.lanes._snapshot import Snapshot
from domains.lanes._symbols import WIDTH
from domains.lanes._types import Function

IS_JIT_ENABLED: bool = not numba.config.DISABLE_JIT

_ALLOWED_TYPES_MESSAGE = "a world or state may hold only numbers, arrays and tuples of them"
_SCALARS = frozenset((int, float, bool))
#: Bits of `ndarray.flags.num`. `_ACCESS` is ALIGNED | WRITEABLE.
_C_ORDER, _FORTRAN_ORDER, _ACCESS = 0x0001, 0x0002, 0x0500

_entries: dict[tuple[Any, ...], tuple[Any, Any]] = {}
#: Keeps the dispatchers alive, since their machine code is freed with them.
_dispatchers: list[Any] = []
_code_versions: dict[tuple[Any, ...], tuple[str, Snapshot]] = {}
_compiler_timer = event.TimingListener()
event.register("numba:compiler_lock", _compiler_timer)


class _GarbageCollectorPause(event.Listener):
    """Disables garbage collection while numba compiles, which creates millions of long-lived objects."""

    def __init__(self) -> None:
        self._was_enabled: list[bool] = []

    def on_start(self, _: Any) -> None:
        self._was_enabled.append(gc.isenabled())
        gc.disable()

    def on_end(self, _: Any) -> None:
        if self._was_enabled.pop():
            gc.enable()


event.register("numba:compile", _GarbageCollectorPause())


def get_compile_seconds() -> float:
    """Return the time in seconds that this process has spent compiling and loading compiled code."""
    return _compiler_timer.duration if _compiler_timer.done else 0.0


def _make_entry_compiler(lowering: type[Lowering]) -> Any:
    class Pipeline(make_compiler(lowering)):  # type: ignore[misc]
        def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
            library = EntryLibrary(target.codegen(), "entry")
            library.enable_object_caching()
            super().__init__(typing, target, library, *rest)

    return Pipeline


_COMPILERS = {False: _make_entry_compiler(Lowering), True: _make_entry_compiler(EntryLowering)}


def _make_dispatcher(function: Any, checked: bool, takes_addresses: bool) -> Any:
    options = JIT_OPTIONS | {"nogil": True, "no_cfunc_wrapper": True, "boundscheck": checked}
    dispatcher = numba.njit(pipeline_class=_COMPILERS[takes_addresses], **options)(function)
    KernelCache(function, (checked, takes_addresses), discard_stale_translations).attach_to(dispatcher)
    return dispatcher


def compiled(function: Function, checked: bool = False) -> Function:
    """Compile a function that Python calls with arrays and numbers. The code is cached, and releases the GIL.

    Args:
        function: The entry point.
        checked: Whether the built-in kernels that it calls check their indices. Users' kernels always do.

    Returns:
        A function that compiles at its first call with each combination of argument types.
    """
    if not IS_JIT_ENABLED:
        return np.errstate(all="ignore")(function)  # compiled code does not warn of overflow or NaN either
    dispatcher: Function = _make_dispatcher(function, checked, takes_addresses=False)
    return dispatcher


def get_code_version(*code: Any, with_libraries: bool = True) -> str:
    """Return a string that changes whenever `code`, or anything that it references, is edited.

    Args:
        *code: Functions and classes.
        with_libraries: If false, code of this project and of installed packages is identified by name only.

    Returns:
        The digest of the fingerprint, which is recomputed only after an edit; a random string if it is incomplete.
    """
    cached = _code_versions.get(code)
    if cached is None or not cached[1].is_current():
        key = (
            fingerprint_kernels(*code)
            if with_libraries
            else compute_fingerprint(*code, opaque=PACKAGES + list_installed_packages())
        )
        cached = _code_versions[code] = key.digest if key.is_complete else uuid.uuid4().hex, Snapshot(key.reached)
    return cached[0]


def specialise(function: Function, *arguments: Any, checked: bool = False) -> Function:
    """Compile `function` for the exact types of `arguments`, and the current code of their methods.

    numba's dispatch distinguishes named tuples by name only, and would confuse two classes that are both named `World`.

    Args:
        function: The entry point.
        *arguments: Example arguments.
        checked: Whether the built-in kernels that it calls check their indices.

    Returns:
        The compiled function. It must be called with arguments that have the same `get_type_key`.

    Raises:
        KernelError: If an argument has an unsupported type, or a kernel cannot be compiled.
    """
    if not IS_JIT_ENABLED:
        return compiled(function)
    _check_arguments(arguments)
    signature_key = get_type_key(arguments)
    key = get_code_version(function, signature_key), function, signature_key, checked
    if key not in _entries:
        try:
            argument_types = tuple(map(numba.typeof, arguments))
        except (ValueError, NumbaError) as error:
            raise KernelError(f"{_ALLOWED_TYPES_MESSAGE}: {error}") from None
        packed_indices = [
            index
            for index, numba_type in enumerate(argument_types)
            if is_passed_by_address(numba_type, ENTRY_MIN_ARRAYS)
        ]
        entry = _compile(function, argument_types, checked, takes_addresses=True)
        _entries[key] = entry, {index: _get_packer(argument_types[index]) for index in packed_indices}
    entry, packers = _entries[key]
    return wrap_entry(entry, packers) if packers else entry  # type: ignore[return-value]


def _compile(function: Any, argument_types: tuple[types.Type, ...], checked: bool, takes_addresses: bool) -> Any:
    _dispatchers.append(dispatcher := _make_dispatcher(function, checked, takes_addresses))
    with global_compiler_lock:
        translation_errors.clear()
        try:
            return dispatcher.compile(argument_types)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise (translation_errors[0] if translation_errors else make_kernel_error(function, error)) from None


@cache
def _get_packer(numba_type: types.Type) -> Packer:
    context = cpu_target.target_context
    size = context.get_abi_sizeof(context.get_value_type(numba_type))
    return Packer(
        _compile(write_value, (erase_tuple_classes(numba_type), types.intp), checked=False, takes_addresses=False), size
    )


def _check_arguments(values: tuple[Any, ...]) -> None:
    for value in values:
        if isinstance(value, tuple):
            _check_arguments(value)
        elif isinstance(value, np.ndarray):
            holds_lanes = value.dtype.kind == "V" and value.itemsize == 4 * WIDTH and value.size > 0
            if holds_lanes and value.__array_interface__["data"][0] % value.itemsize:
                raise KernelError("an array of lanes must come from lanes.zeros: a copy of one is not aligned")
        elif callable(value) or isinstance(value, list | dict | set):
            raise KernelError(f"{_ALLOWED_TYPES_MESSAGE}; got {value!r:.60}")


def get_type_key(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return a hashable key that differs whenever the numba types of `values` do, and is faster to compute."""
    key: list[Any] = [type(values)]
    for value in values:
        value_type = type(value)
        if value_type in _SCALARS:
            key.append(value_type)
        elif isinstance(value, np.ndarray):
            flags = value.flags.num
            key += value.dtype, value.ndim, flags & (_ACCESS | (_C_ORDER if flags & _C_ORDER else _FORTRAN_ORDER))
        else:
            key.append(get_type_key(value) if isinstance(value, tuple) else value_type)
    return tuple(key)
