"""Kernels: the functions, and the methods of named tuples, that compiled code can call.

A kernel is only translated to LLVM IR. A numba dispatcher would optimise it again at every level of the call graph.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any, overload

from numba import types
from numba.core import cgutils, compiler, imputils
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, signature
from numba.extending import lower_builtin, lower_getattr_generic, typeof_impl

from domains.lanes._bounds import CheckingCompiler, CheckingContext, attach_call_site
from domains.lanes._cache import fingerprint_kernels, get_cache_path, iterate_classes, load_code, store_code
from domains.lanes._errors import KernelError, make_kernel_error
from domains.lanes._fingerprint import is_built_in
from domains.lanes._libraries import KernelLibrary, ObjectFiles, get_called_objects, load_objects
from domains.lanes._lowering import KernelLowering, make_compiler, prepare_call_arguments
from domains.lanes._symbols import align_stack
from domains.lanes._types import Function

# Kernels allocate nothing, so they need no reference counts, which would cost more than their work.
JIT_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
#: Errors of failed translations, innermost first. numba's own error nests a long message for each caller.
translation_errors: list[KernelError] = []
_Compiler = make_compiler(KernelLowering)


@overload
def kernel(function: Function) -> Function: ...
@overload
def kernel(*, inline: bool) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, *, inline: bool | None = None) -> Any:
    """Mark a function as callable from kernels. Called from Python, it remains an ordinary function.

    Methods of named tuples are kernels without this decorator.

    Args:
        function: The function, if the decorator is used without arguments.
        inline: `True` always inlines it, which suits short functions in inner loops. `False` compiles and caches it
            once for all callers, which suits long functions. By default LLVM decides.

    Returns:
        The same function.

    Example:
        >>> from domains.lanes import kernel, where
        >>> @kernel
        ... def relu(x):
        ...     return where(x > 0.0, x, 0.0)
        >>> float(relu(-2.0))
        0.0
    """
    if function is None:
        return partial(kernel, inline=inline)
    function.inlined_kernel = inline
    return function


@dataclass
class _Translation:
    """A kernel translated for specific argument types: either a `library` of IR to link, or `objects` to call."""

    symbol: str
    return_type: types.Type
    library: Any = None
    objects: ObjectFiles | None = None
    #: The cache file for `objects`.
    path: Path | None = None


class _Kernel:
    """One function, and its translations by argument types."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        _record_digest(function)
        self.parameters = inspect.signature(function)
        self.inline: bool | None = getattr(function, "inlined_kernel", None)
        self._translations: dict[tuple[Any, ...], _Translation] = {}
        self.template = type(function.__name__, (_CallTemplate,), {"key": _TypingKey(self), "kernel": self})
        lower_builtin(self.template.key, types.VarArg(types.Any))(self._lower)  # type: ignore[attr-defined]
        cpu_target.target_context.refresh()

    def translate(self, argument_types: Sequence[types.Type], is_caller_checked: bool) -> _Translation:
        """Return the translation for `argument_types`. A built-in kernel checks indices only if its caller does."""
        key = tuple(argument_types), is_caller_checked or not is_built_in(self.function)
        if key not in self._translations:
            for numba_type in iterate_classes(argument_types):
                _record_digest(numba_type)
            try:
                self._translations[key] = self._load_or_compile(*key)
            except (NumbaError, UnsupportedBytecodeError) as error:
                translation_errors.append(make_kernel_error(self.function, error))
                raise
        return self._translations[key]

    def _load_or_compile(self, argument_types: tuple[types.Type, ...], checked: bool) -> _Translation:
        context, pipeline = cpu_target.target_context, _Compiler
        path = (
            get_cache_path(self.function, argument_types, ("kernel", checked), context)
            if self.inline is False
            else None
        )
        if cached := load_code(path, context):
            objects, (symbol, return_type) = cached
            return _Translation(symbol, return_type, objects=objects)
        if checked:
            code = None if is_built_in(self.function) else self.function.__code__
            context, pipeline = CheckingContext.from_context(context, code), CheckingCompiler
        flags = compiler.Flags()
        options = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "boundscheck": checked}
        cpu_target.options.parse_as_flags(flags, JIT_OPTIONS | options | {"forceinline": bool(self.inline)})
        flags.no_compile = True
        library = KernelLibrary(context.codegen(), self.function.__qualname__)
        result = compiler.compile_extra(
            cpu_target.typing_context, context, self.function, argument_types, None, flags, {}, library, pipeline
        )
        return _Translation(result.fndesc.llvm_func_name, result.signature.return_type, library, path=path)

    def _link(self, translation: _Translation, context: Any) -> None:
        if self.inline is not False:
            context.add_linking_libs([translation.library])
            return
        if translation.objects is None:
            translation.objects = translation.library.emit_objects(translation.symbol)
            load_objects(context.codegen(), translation.objects)
            if not any(iterate_classes([translation.return_type])):  # a user's class must not be pickled
                store_code(translation.path, translation.objects, (translation.symbol, translation.return_type))
        get_called_objects(context.active_code_library).update(translation.objects)

    def _lower(self, context: Any, builder: Any, call: Any, values: Any) -> Any:
        translation = self.translate(call.args, context.enable_boundscheck)
        align_stack(builder)  # LLVM does not inline into a function with a smaller stack alignment
        self._link(translation, context)
        argument_types, passed_values = prepare_call_arguments(builder, call.args, values)
        convention, return_type = context.call_conv, translation.return_type
        callee_type = convention.get_function_type(return_type, argument_types)
        callee = cgutils.get_or_insert_function(builder.module, callee_type, translation.symbol)
        status, result = convention.call_function(builder, callee, return_type, argument_types, passed_values)
        with cgutils.if_unlikely(builder, status.is_error):
            attach_call_site(context, builder, status)
            convention.return_status_propagate(builder, status)
        return imputils.fix_returning_optional(context, builder, call, status, result)


class _TypingKey:
    """The key under which numba registers a kernel. Its `repr` appears in numba's error messages."""

    def __init__(self, kernel: _Kernel) -> None:
        self.__name__ = kernel.function.__qualname__

    def __repr__(self) -> str:
        return self.__name__


def _is_caller_checked() -> bool:
    """Return whether the function whose types are being inferred checks its indices."""
    flags = ConfigStack.top_or_none()
    return bool(flags and flags.boundscheck)


class _CallTemplate(AbstractTemplate):
    kernel: _Kernel
    this: types.Type | None = None

    def generic(self, argument_types: Sequence[types.Type], keywords: dict[str, types.Type]) -> Any:
        parameters = self.kernel.parameters
        owner = [] if self.this is None else [self.this]
        bound = parameters.bind(*owner, *argument_types, **keywords)
        bound.apply_defaults()
        argument_types = [
            types.unliteral(
                numba_type if isinstance(numba_type, types.Type) else self.context.resolve_value_type(numba_type)
            )
            for numba_type in bound.args
        ]
        call = signature(
            self.kernel.translate(argument_types, _is_caller_checked()).return_type, *argument_types
        ).replace(pysig=parameters)
        return call.as_method() if owner else call


_kernels: dict[FunctionType, _Kernel] = {}
#: The digest of each function and argument class at the time of its translation.
_translated_digests: dict[Any, str] = {}


def _record_digest(code: Any) -> None:
    if code not in _translated_digests:
        _translated_digests[code] = fingerprint_kernels(code).digest


def _get_template(function: FunctionType) -> type:
    if function not in _kernels:
        _kernels[function] = _Kernel(function)
    return _kernels[function].template


def discard_stale_translations() -> None:
    """Discard all translations if any translated code has been redefined, as can happen in a notebook."""
    if any(fingerprint_kernels(code).digest != digest for code, digest in _translated_digests.items()):
        _kernels.clear()
        _translated_digests.clear()


@typeof_impl.register(FunctionType)
def _infer_function_type(function: FunctionType, context: Any) -> types.Type | None:
    if hasattr(function, "inlined_kernel"):
        return types.Function(_get_template(function))
    return typeof_impl.dispatch(object)(function, context)


@infer_getattr
class _InstanceMethods(AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: types.BaseNamedTuple, name: str) -> types.Type | None:
        method = getattr(owner.instance_class, name, None)
        return types.BoundFunction(_get_template(method), owner) if isinstance(method, FunctionType) else None


@infer_getattr
class _ClassMethods(AttributeTemplate):
    """Resolves `Parent.method(self, ...)`, with which a kernel calls the method that it overrides."""

    key = types.NamedTupleClass

    def generic_resolve(self, owner: types.NamedTupleClass, name: str) -> types.Type | None:
        method = getattr(owner.instance_class, name, None)
        return types.Function(_get_template(method)) if isinstance(method, FunctionType) else None


@lower_getattr_generic(types.NamedTupleClass)
def _lower_class_method(context: Any, builder: Any, owner: Any, value: Any, name: str) -> Any:
    return context.get_dummy_value()
