"""Bounds checks that report the user's source line, which numba's checks do not."""

import linecache
from types import CodeType
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.callconv import CPUCallConv
from numba.core.cpu import CPUContext
from numba.np.arrayobj import make_array_flat_cls

from domains.lanes._fingerprint import code_by_digest, digest_code, list_source_lines
from domains.lanes._lowering import KernelLowering, make_compiler
from domains.lanes._symbols import I32

#: A line of a user's kernel: the digest of the kernel's code, and the index of the line among those with instructions.
#: Unlike a line number, it stays valid in cached code after comments are added. It is empty in a built-in kernel.
SourceLocation = tuple[str, int] | tuple[()]


class KernelIndexError(IndexError):
    """A kernel used an index that is out of bounds."""

    def __init__(self, digest: str = "", line_index: int = 0) -> None:
        self.source_line = ""
        if code := code_by_digest.get(digest):
            file, line = code.co_filename, list_source_lines(code)[line_index]
            text = linecache.getline(file, line).strip()
            self.source_line = f'File "{file}", line {line}, in {code.co_name}\n    {text}'
        super().__init__(f"an index is outside its array\n{self.source_line}".strip())


#: The status code of an index error in a built-in kernel. numba treats any positive code as an exception.
_UNATTRIBUTED_INDEX_ERROR = 2


class _IndexErrorCallConv(CPUCallConv):
    """A calling convention that adds the current source location to each `IndexError`."""

    def return_user_exc(self, builder: Any, exc: Any, exc_args: Any = None, *rest: Any, **options: Any) -> None:
        if exc is not IndexError:
            super().return_user_exc(builder, exc, exc_args, *rest, **options)
        elif self.context.code:
            super().return_user_exc(builder, KernelIndexError, self.context.location, *rest, **options)
        else:
            self.set_static_user_exc(builder, KernelIndexError, ())
            builder.ret(I32(_UNATTRIBUTED_INDEX_ERROR))


def attach_call_site(context: Any, builder: Any, status: Any) -> None:
    """Emit code that attributes an index error in a built-in callee to the calling line of a user's kernel."""
    if getattr(context, "code", None):
        with builder.if_then(builder.icmp_signed("==", status.code, I32(_UNATTRIBUTED_INDEX_ERROR))):
            context.call_conv.return_user_exc(builder, IndexError)


class CheckingContext(CPUContext):
    """A numba target context that checks every index."""

    #: The code that is being compiled, or `None` if it is built in.
    code: CodeType | None
    location: SourceLocation

    @classmethod
    def from_context(cls, context: CPUContext, code: CodeType | None) -> "CheckingContext":
        """Return a copy of `context` that checks indices, and reports locations in `code`."""
        checking_context = context.subtarget()
        checking_context.__class__, checking_context.code, checking_context.location = cls, code, ()
        return checking_context

    #: Overrides numba's property, which `NUMBA_BOUNDSCHECK=0` would disable.
    enable_boundscheck = True

    @property
    def call_conv(self) -> CPUCallConv:
        return _IndexErrorCallConv(self)


class _CheckingLowering(KernelLowering):
    def lower_inst(self, inst: Any) -> None:
        code = self.context.code
        if code and inst.loc.line in (lines := list_source_lines(code)):
            self.context.location = digest_code(code)[0], lines.index(inst.loc.line)
        super().lower_inst(inst)

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        self._check_flat(value, index)
        return super().lower_getitem(resty, expr, value, index, signature)

    def lower_setitem(self, target_var: Any, index_var: Any, value_var: Any, signature: Any) -> Any:
        self._check_flat(target_var, index_var)
        return super().lower_setitem(target_var, index_var, value_var, signature)

    def _check_flat(self, container: Any, index: Any) -> None:
        """Emit a bounds check for an index into `array.flat`, which numba does not check."""
        numba_type, context, builder = self.typeof(container.name), self.context, self.builder
        if isinstance(numba_type, types.NumpyFlatType):
            flat = make_array_flat_cls(numba_type)(context, builder, self.loadvar(container.name))
            size = context.make_array(numba_type.array_type)(context, builder, flat.array).nitems
            flat_index = context.cast(builder, self.loadvar(index.name), self.typeof(index.name), types.intp)
            cgutils.do_boundscheck(context, builder, flat_index, size)


CheckingCompiler = make_compiler(_CheckingLowering)
