"""The numba types `Lanes` and `Mask`, their operators, and the inlining of branch-free formulas."""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model

from domains.lanes._symbols import FLOAT_VECTOR, MASK_VECTOR, UINT32_VECTOR, Symbol, align_stack, splat

#: One float32 per rollout.
Lanes: TypeAlias = Any
#: One boolean per rollout.
Mask: TypeAlias = Any

Function = TypeVar("Function", bound=Callable[..., Any])


class VectorType(types.Type):
    """A numba vector type that unifies with scalars, so that a variable set by `total = 0.0` can later hold lanes."""

    def __init__(self, name: str) -> None:
        super().__init__(name)

    def accepts_scalar(self, other: types.Type) -> bool:
        return isinstance(other, types.Boolean if self == mask_type else (types.Integer, types.Float))

    def can_convert_from(self, typingctx: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if self.accepts_scalar(other) else None

    def unify(self, typingctx: Any, other: types.Type) -> types.Type | None:
        return self if self.accepts_scalar(other) else None


lanes_type, mask_type = VectorType("Lanes"), VectorType("Mask")
_SCALARS = {FLOAT_VECTOR: types.float32, UINT32_VECTOR: types.uint32, MASK_VECTOR: types.boolean}


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, MASK_VECTOR if numba_type == mask_type else FLOAT_VECTOR)

    def as_data(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        # Without the fence, LLVM makes `a[k] = where(c, x, a[k])` a masked store, which is many times slower on AMD.
        return Symbol(builder, value).intrinsic("arithmetic.fence").value if value.type == FLOAT_VECTOR else value


def _broadcast(
    context: Any, builder: ir.IRBuilder, numba_type: types.Type, value: ir.Value, vector: ir.VectorType
) -> ir.Value:
    if isinstance(numba_type, VectorType):
        return value
    return splat(builder, context.cast(builder, value, numba_type, _SCALARS[vector]))


def _is_boolean(numba_type: types.Type) -> bool:
    return numba_type == mask_type or isinstance(numba_type, types.Boolean)


@lower_cast(types.Number, VectorType)
@lower_cast(types.Boolean, VectorType)
def _cast_scalar(context: Any, builder: ir.IRBuilder, source: types.Type, target: VectorType, value: Any) -> ir.Value:
    return _broadcast(context, builder, source, value, MASK_VECTOR if target == mask_type else FLOAT_VECTOR)


def _infer_result_type(result: Symbol | tuple[Symbol, ...]) -> types.Type:
    if isinstance(result, tuple):
        return types.BaseTuple.from_types([_infer_result_type(part) for part in result])
    return {FLOAT_VECTOR: lanes_type, MASK_VECTOR: mask_type}.get(result.value.type, types.boolean)


def register_intrinsic(name: Any) -> Callable[[Function], Function]:
    """Return a decorator that defines how kernels compile calls of the function `name`.

    The decorated function maps argument types to a signature and a lowering function, or to `None` if it rejects them.
    Unlike numba's `intrinsic`, this leaves `name` callable from Python.
    """

    def register(resolve: Function) -> Function:
        @cache
        def install(argument_types: tuple[types.Type, ...]) -> Any:
            if (resolved := resolve(*argument_types)) is None:
                return None
            signature, lower = resolved
            lower_builtin(name, *signature.args)(lower)
            cpu_target.target_context.refresh()
            return signature

        class Template(AbstractTemplate):
            key = name

            def generic(self, argument_types: Sequence[types.Type], keywords: Any) -> Any:
                return None if keywords else install(tuple(map(types.unliteral, argument_types)))

        infer_global(name, types.Function(Template))
        return resolve

    return register


def _register_formula(name: Any, body: Callable[..., Any], accepts: Callable[[Sequence[types.Type]], bool]) -> None:
    """Compile calls of `name` whose argument types satisfy `accepts`, by tracing `body` with symbols."""
    parameters = list(inspect.signature(body).parameters.values())

    def get_vector_types(argument_types: Sequence[types.Type]) -> list[ir.VectorType]:
        return [
            MASK_VECTOR if _is_boolean(numba_type) else UINT32_VECTOR if parameter.annotation is int else FLOAT_VECTOR
            for numba_type, parameter in zip(argument_types, parameters, strict=True)
        ]

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]) -> ir.Value:
        align_stack(builder)
        operands = zip(signature.args, values, get_vector_types(signature.args), strict=True)
        result = body(*(Symbol(builder, _broadcast(context, builder, *operand)) for operand in operands))
        if isinstance(result, tuple):
            return context.make_tuple(builder, signature.return_type, [part.value for part in result])
        return result.value

    @register_intrinsic(name)
    def resolve(*argument_types: types.Type) -> Any:
        is_numeric = all(
            isinstance(numba_type, VectorType | types.Number | types.Boolean) for numba_type in argument_types
        )
        if len(argument_types) != len(parameters) or not is_numeric or not accepts(argument_types):
            return None
        dummy_function = ir.Function(
            ir.Module(), ir.FunctionType(ir.VoidType(), get_vector_types(argument_types)), "dummy"
        )
        builder = ir.IRBuilder(dummy_function.append_basic_block())
        return _infer_result_type(body(*(Symbol(builder, argument) for argument in dummy_function.args)))(
            *argument_types
        ), lower


def formula(function: Function) -> Function:
    """Make a function without loops or branches callable from kernels, by tracing it into each caller.

    Args:
        function: In a kernel its arguments are converted to lanes: uint32 for a parameter annotated `int`, otherwise
            float32.

    Returns:
        The same function. From Python it works on NumPy scalars and arrays.
    """
    _register_formula(function, function, lambda argument_types: True)
    return function


@formula
def where(condition: Mask, a: Lanes, b: Lanes) -> Lanes:
    """Select one of two values in each lane. Both are always computed.

    Args:
        condition: A mask, such as the result of a comparison.
        a: The value where `condition` is true.
        b: The value where it is false.

    Returns:
        The selected values.
    """
    if isinstance(condition, Symbol):
        return condition.emit(
            "select", condition.coerce(a, FLOAT_VECTOR).value, condition.coerce(b, FLOAT_VECTOR).value
        )
    return np.where(condition, np.float32(a), np.float32(b))[()]


@formula
def any_lane(condition: Mask) -> bool:
    """Return whether `condition` is true in any lane. Use it only to skip work that would change nothing."""
    if isinstance(condition, Symbol):
        return condition.any()  # type: ignore[return-value]
    return bool(np.any(condition))


@formula
def all_lanes(condition: Mask) -> bool:
    """Return whether `condition` is true in every lane."""
    if isinstance(condition, Symbol):
        return ~any_lane(~condition)  # type: ignore[return-value]
    return bool(np.all(condition))


def _compute_fmod(a: Symbol, b: Symbol) -> Symbol:
    """Return C's `fmod(a, b)`, which is exact. Only a quotient of 2**23 or more, inf or NaN calls the C library."""
    dividend, divisor = abs(a), abs(b)
    quotient = (dividend / divisor).intrinsic("floor")
    remainder = (-quotient).intrinsic("fma", divisor, dividend)
    remainder = where(remainder < 0.0, remainder + divisor, remainder)  # the division rounded up to an integer
    is_rare = ~((quotient < 2.0**23) & (divisor < np.inf))
    return remainder.intrinsic("copysign", a).replace_rare(is_rare, lambda: a.emit("frem", b.value).value)


def _compute_divmod(a: Symbol, b: Symbol) -> tuple[Symbol, Symbol]:
    """Return `(a // b, a % b)`, with the same operations as NumPy. The remainder has the sign of `b`."""
    zero, remainder = a.coerce(0.0), _compute_fmod(a, b)
    has_wrong_sign = (remainder != 0.0) & ((b < 0.0) ^ (remainder < 0.0))
    quotient = (a - remainder) / b - where(has_wrong_sign, 1.0, 0.0)  # an integer, up to rounding
    rounded = quotient.intrinsic("floor")
    rounded = where(quotient - rounded > 0.5, rounded + 1.0, rounded)
    rounded = where(quotient == 0.0, zero.intrinsic("copysign", a / b), rounded)
    remainder = where(remainder == 0.0, zero.intrinsic("copysign", b), where(has_wrong_sign, remainder + b, remainder))
    return where(b == 0.0, a / b, rounded), remainder


def _are_lane_operands(argument_types: Sequence[types.Type]) -> bool:
    return lanes_type in argument_types and not any(map(_is_boolean, argument_types))


def _are_mask_operands(argument_types: Sequence[types.Type]) -> bool:
    return mask_type in argument_types and all(map(_is_boolean, argument_types))


for _name in ("add", "sub", "mul", "truediv", "iadd", "isub", "imul", "itruediv", "neg", "abs"):
    _register_formula(getattr(operator, _name), getattr(operator, _name), _are_lane_operands)
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    _register_formula(getattr(operator, _name), getattr(operator, _name), _are_lane_operands)
for _name in ("and_", "or_", "xor", "iand", "ior", "invert"):
    _register_formula(getattr(operator, _name), getattr(operator, _name), _are_mask_operands)
_register_formula(abs, operator.abs, _are_lane_operands)
_register_formula(min, lambda a, b: where(b < a, b, a), _are_lane_operands)
_register_formula(max, lambda a, b: where(b > a, b, a), _are_lane_operands)
for _operator in (operator.floordiv, operator.ifloordiv):
    _register_formula(_operator, lambda a, b: _compute_divmod(a, b)[0], _are_lane_operands)
for _operator in (operator.mod, operator.imod):
    _register_formula(_operator, lambda a, b: _compute_divmod(a, b)[1], _are_lane_operands)
_register_formula(divmod, _compute_divmod, _are_lane_operands)
