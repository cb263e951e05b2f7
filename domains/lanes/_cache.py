"""The disk cache of compiled code.

numba's cache checks only the file of the outermost function, so it runs stale code after a callee is edited. Here each
file is named by a digest of all its inputs, and is immutable. Code with an incomplete fingerprint is not stored.
"""

import contextlib
import copy
import hashlib
import itertools
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba import types
from numba.core import serialize
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import builtin_registry

from domains.lanes._fingerprint import Fingerprint, compute_fingerprint, is_built_in
from domains.lanes._libraries import ObjectFiles, get_called_objects, load_objects

logger = logging.getLogger("ccea.compile")
#: A process waits this long for another one to compile an entry point, and then compiles it too.
LOCK_TIMEOUT_SECONDS = 60.0


def get_cache_directory() -> Path:
    """Return `CCEA_CACHE_DIR`, or by default the user's cache directory. It is safe to delete."""
    return Path(os.environ.get("CCEA_CACHE_DIR") or platformdirs.user_cache_dir("ccea"))


@cache
def _describe_toolchain() -> tuple[Any, ...]:
    """Return all but the kernels that affects compiled code: this package, library versions and numba's options."""
    source = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
    options = [repr(getattr(numba.config, name)) for name in ("BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT")]
    return source.hexdigest(), numba.__version__, llvmlite.__version__, np.__version__, sys.version, options


@cache
def _warn_once(directory: Path, reason: str) -> None:
    logger.warning(
        "Compiled code is not cached in %s (%s). Set CCEA_CACHE_DIR to a writable directory.", directory, reason
    )


def iterate_classes(argument_types: Sequence[types.Type]) -> Iterator[type]:
    """Yield the named tuple and enum classes in `argument_types`. Their methods and values are compiled in."""
    for numba_type in argument_types:
        if hasattr(numba_type, "instance_class"):
            yield numba_type.instance_class
        if isinstance(numba_type, types.BaseTuple):
            yield from iterate_classes(numba_type.types)


def _has_hidden_code(value: Any) -> bool:
    """Return whether the compiled form of `value` depends on more than its bytecode and current globals.

    This holds for `numba.njit`, which freezes globals at its first call, and for a user's `overload` or `formula`.
    """
    if isinstance(value, Dispatcher):
        return True
    is_user_function = isinstance(value, FunctionType) and not is_built_in(value)
    return is_user_function and any(value is registered for registered, _ in builtin_registry.globals)


def fingerprint_kernels(*code: Any) -> Fingerprint:
    """Return the fingerprint of the code that compiling these functions and classes would include."""
    return compute_fingerprint(*code, opaque=("domains.lanes",), has_hidden_code=_has_hidden_code)


@cache
def _announce_compiling() -> None:
    """Print a notice once per process, and only in a terminal or a notebook."""
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        print("Compiling kernels. This takes a few seconds, and the result is cached.", file=sys.stderr)


def get_cache_path(
    function: Callable[..., Any], argument_types: Sequence[types.Type], variant: Any, context: Any
) -> Path | None:
    """Return the cache file for one variant of `function`, or `None` if its fingerprint is incomplete."""
    code = fingerprint_kernels(function, *iterate_classes(argument_types))
    names = [function.__module__, *(numba_type.name for numba_type in argument_types)]  # the file refers to the module
    key = compute_fingerprint(code.digest, names, variant, _describe_toolchain(), context.codegen().magic_tuple())
    return get_cache_directory() / f"{function.__name__}-{key.digest}" if code.is_complete else None


def load_code(path: Path | None, context: Any) -> tuple[ObjectFiles, Any] | None:
    """Load the object files at `path`, and return them with their metadata; `None` if it is missing or corrupt."""
    with contextlib.suppress(OSError):
        payload = path.read_bytes() if path else b""
        if hashlib.sha256(payload[32:]).digest() == payload[:32]:
            objects, content = pickle.loads(payload[32:])
            load_objects(context.codegen(), objects)
            return objects, content
    return None


def store_code(path: Path | None, objects: ObjectFiles, content: Any) -> None:
    """Atomically write `objects` and the metadata `content` to `path`, after a SHA-256 checksum."""
    if path is None or not all(code.is_storable for code in objects.values()):
        return
    payload, temporary_path = serialize.dumps((objects, content)), path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
        temporary_path.replace(path)
    except OSError as error:
        _warn_once(path.parent, error.strerror)


class KernelCache(NullCache):
    """A replacement for the cache of a numba dispatcher."""

    def __init__(self, function: Callable[..., Any], variant: Any, before_compiling: Callable[[], None]) -> None:
        self._function, self._variant, self._before_compiling = function, variant, before_compiling
        self._file_locks = contextlib.ExitStack()

    def attach_to(self, dispatcher: Any) -> None:
        """Become the cache of `dispatcher`, and release the file lock whenever its `compile` returns or raises."""
        compile_overload = dispatcher.compile

        def compile_and_unlock(signature: Any) -> Any:
            with global_compiler_lock, self._file_locks:
                return compile_overload(signature)

        dispatcher._cache, dispatcher.compile = self, compile_and_unlock

    def _load_or_lock(self, path: Path | None, context: Any) -> tuple[ObjectFiles, Any] | None:
        """Load `path`. If it is missing, take its file lock and load again, since the previous holder may store it."""
        if (payload := load_code(path, context)) or path is None:
            return payload
        import filelock

        # The lock only saves time, so a timeout or a file system without locks is not an error.
        with contextlib.suppress(OSError, NotImplementedError):
            self._file_locks.enter_context(filelock.FileLock(path.with_suffix(".lock"), LOCK_TIMEOUT_SECONDS))
        return load_code(path, context)

    def load_overload(self, argument_types: Sequence[types.Type], context: Any) -> CompileResult | None:
        context.refresh()
        path = get_cache_path(self._function, argument_types, self._variant, context)
        if payload := self._load_or_lock(path, context):
            library, description, environment, return_type = payload[1]
            signature = return_type(*argument_types)
            return CompileResult._rebuild(context, library, description, environment, signature, False, (), "", (), ())
        logger.debug("compiling %s", self._function.__name__)
        _announce_compiling()
        self._before_compiling()
        # numba names symbols with a counter. If it started at 0 in each process, two cached versions of a kernel
        # could have the same name, and the linker would resolve calls of the second to the first.
        FunctionIdentity._unique_ids = itertools.count(uuid.uuid4().int >> 68)
        return None

    def save_overload(self, argument_types: Sequence[types.Type], compiled: CompileResult) -> None:
        path = get_cache_path(self._function, argument_types, self._variant, compiled.target_context)
        if path is None or compiled.library.has_dynamic_globals:  # dynamic globals are per-process addresses
            return
        library, description, environment = compiled._reduce()[:3]
        description = copy.copy(description)
        description.argtypes = ()  # otherwise users' classes would be pickled into the file
        content = library, description, environment, compiled.signature.return_type
        store_code(path, get_called_objects(compiled.library), content)
