"""`Symbol`: a symbolic vector whose operators emit LLVM instructions.

No instruction has a fast-math flag, so each has one IEEE 754 result, which is the same on every CPU.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config
from numba.core import cgutils

#: The number of lanes. With `NUMBA_DISABLE_JIT=1`, kernels run as plain Python on one rollout at a time.
WIDTH: int = 1 if config.DISABLE_JIT else 16

I32 = ir.IntType(32)
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
UINT32_VECTOR = ir.VectorType(I32, WIDTH)
MASK_VECTOR = ir.VectorType(ir.IntType(1), WIDTH)


def splat(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    """Broadcast an LLVM scalar to every lane."""
    vector = ir.VectorType(scalar.type, WIDTH)
    first = builder.insert_element(ir.Constant(vector, None), scalar, I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(UINT32_VECTOR, None))


def align_stack(builder: ir.IRBuilder) -> None:
    """Align the stack to the vector size. A spill across two pages otherwise slows about 1 process in 50 by a third."""
    builder.function.attributes.alignstack = 4 * WIDTH
    builder.function.attributes.add("nounwind")  # llvmlite writes the alignment only if another attribute is set


def _define_wrap_function(module: ir.Module) -> ir.Function:
    """Return an LLVM function that wraps each lane's angle to [-pi, pi] in place, with the C library in float64."""
    function = cgutils.get_or_insert_function(
        module, ir.FunctionType(ir.VoidType(), [FLOAT_VECTOR.as_pointer()]), "wrap"
    )
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("noinline")
        function.attributes.add("cold")
        builder, double = ir.IRBuilder(function.append_basic_block()), ir.DoubleType()

        def call(name: str, *values: ir.Value) -> ir.Value:
            signature = ir.FunctionType(double, [double] * len(values))
            return builder.call(cgutils.get_or_insert_function(module, signature, name), values)

        scalars = builder.bitcast(function.args[0], FLOAT_VECTOR.element.as_pointer())
        with cgutils.for_range(builder, I32(WIDTH)) as lane:
            address = builder.gep(scalars, [lane.index])
            angle = builder.fpext(builder.load(address), double)
            wrapped = call("atan2", call("sin", angle), call("cos", angle))
            builder.store(builder.fptrunc(wrapped, FLOAT_VECTOR.element), address)
        builder.ret_void()
    return function


def _make_arithmetic_operator(
    float_instruction: str, integer_instruction: str, reflected: bool = False
) -> Callable[[Symbol, Any], Symbol]:
    def apply(self: Symbol, other: Any) -> Symbol:
        operands = (self.value, self.coerce(other).value)
        emit = getattr(self.builder, float_instruction if self.value.type == FLOAT_VECTOR else integer_instruction)
        return Symbol(self.builder, emit(*(operands[::-1] if reflected else operands)))

    return apply


def _make_comparison_operator(relation: str) -> Callable[[Symbol, Any], Symbol]:
    def apply(self: Symbol, other: Any) -> Symbol:
        compare = self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered
        return Symbol(self.builder, compare(relation, self.value, self.coerce(other).value))

    return apply


class Symbol:
    """A vector of float32, uint32 or booleans, in the function that `builder` is emitting."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def coerce(self, other: Any, vector_type: ir.VectorType | None = None) -> Symbol:
        """Convert `other` to a symbol. A Python number gets `vector_type`, or by default this symbol's type."""
        if isinstance(other, Symbol):
            return other
        vector_type = vector_type or self.value.type
        number = float(other) if vector_type == FLOAT_VECTOR else int(other)
        return Symbol(self.builder, ir.Constant(vector_type, [vector_type.element(number)] * WIDTH))

    def emit(self, instruction: str, *operands: Any) -> Symbol:
        """Emit the `IRBuilder` method `instruction`, with this symbol as its first operand."""
        return Symbol(self.builder, getattr(self.builder, instruction)(self.value, *operands))

    def intrinsic(self, name: str, *others: Any) -> Symbol:
        """Emit a call of `llvm.<name>`, with this symbol as its first argument."""
        operands = [self.value, *(self.coerce(other).value for other in others)]
        vector_type = self.value.type
        suffix = "f32" if self.value.type == FLOAT_VECTOR else "i32"
        signature = ir.FunctionType(vector_type, [vector_type] * len(operands))
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.v{WIDTH}{suffix}")
        return Symbol(self.builder, self.builder.call(function, operands))

    def any(self) -> Symbol:
        """Return a scalar boolean: whether any lane of this mask is true."""
        packed = ir.IntType(WIDTH)
        return Symbol(
            self.builder, self.builder.icmp_unsigned("!=", self.builder.bitcast(self.value, packed), packed(0))
        )

    def replace_rare(self, mask: Symbol, emit_slow_path: Callable[[], ir.Value]) -> Symbol:
        """Return these floats, replaced by a slow computation where `mask` is true. It runs only if a lane needs it."""
        builder, entry_block = self.builder, self.builder.block
        with builder.if_then(mask.any().value, likely=False):
            replaced, cold_block = builder.select(mask.value, emit_slow_path(), self.value), builder.block
        result = builder.phi(FLOAT_VECTOR)
        result.add_incoming(self.value, entry_block)
        result.add_incoming(replaced, cold_block)
        return Symbol(builder, result)

    def wrap_angles_where(self, mask: Symbol) -> Symbol:
        """Return these angles, wrapped exactly to [-pi, pi] where `mask` is true."""

        def emit_wrap() -> ir.Value:
            buffer = cgutils.alloca_once_value(self.builder, self.value)
            self.builder.call(_define_wrap_function(self.builder.module), [buffer])
            return self.builder.load(buffer)

        return self.replace_rare(mask, emit_wrap)

    __add__ = __radd__ = _make_arithmetic_operator("fadd", "add")
    __mul__ = __rmul__ = _make_arithmetic_operator("fmul", "mul")
    __sub__, __rsub__ = (
        _make_arithmetic_operator("fsub", "sub"),
        _make_arithmetic_operator("fsub", "sub", reflected=True),
    )
    __truediv__, __rtruediv__ = (
        _make_arithmetic_operator("fdiv", "udiv"),
        _make_arithmetic_operator("fdiv", "udiv", reflected=True),
    )
    __and__, __or__, __xor__ = (
        _make_arithmetic_operator("and_", "and_"),
        _make_arithmetic_operator("or_", "or_"),
        _make_arithmetic_operator("xor", "xor"),
    )
    __lshift__, __rshift__ = _make_arithmetic_operator("shl", "shl"), _make_arithmetic_operator("lshr", "lshr")
    __lt__, __le__, __gt__, __ge__ = (
        _make_comparison_operator("<"),
        _make_comparison_operator("<="),
        _make_comparison_operator(">"),
        _make_comparison_operator(">="),
    )
    __eq__, __ne__ = _make_comparison_operator("=="), _make_comparison_operator("!=")  # type: ignore[assignment]

    def __neg__(self) -> Symbol:
        return self.emit("fneg")

    def __invert__(self) -> Symbol:
        return self.emit("not_")

    def __abs__(self) -> Symbol:
        return self.intrinsic("fabs")

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on its arguments: write where(condition, a, b)")
