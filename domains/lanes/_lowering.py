"""Lowering of numba IR to LLVM IR, with far fewer instructions than numba's default, to reduce compile time.

numba flattens a named tuple into hundreds of arguments, copies each variable to the stack and back, and copies an array
structure for every index operation. Here large named tuples are passed by address, a variable that is assigned once
stays an SSA value, and integer indices are converted to addresses directly.
"""

from collections import defaultdict
from typing import Any, ClassVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs, must_use_alloca
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.ir import Assign
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.np.arrayobj import load_item, store_item

from domains.lanes._symbols import I32

#: The fields of numba's structure for an array.
_SIZE, _ITEM_SIZE, _DATA, _SHAPE, _STRIDES = range(2, 7)
#: A named tuple with at least this many arrays is passed by address. The limit is higher for entry points, where
#: the tuple must first be packed.
_KERNEL_MIN_ARRAYS, ENTRY_MIN_ARRAYS = 2, 6


def _count_arrays(numba_type: types.Type) -> int:
    return (
        sum(map(_count_arrays, numba_type))
        if isinstance(numba_type, types.BaseTuple)
        else isinstance(numba_type, types.Array)
    )


def is_passed_by_address(numba_type: types.Type, min_arrays: int = _KERNEL_MIN_ARRAYS) -> bool:
    """Return whether `numba_type` is a named tuple with at least `min_arrays` arrays, nested ones included."""
    return isinstance(numba_type, types.BaseNamedTuple) and _count_arrays(numba_type) >= min_arrays


def _get_address(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Return the address of a tuple, after copying it to the stack if it has none."""
    return getattr(value, "address", None) or cgutils.alloca_once_value(builder, value)


def prepare_call_arguments(
    builder: ir.IRBuilder, argument_types: Any, values: Any
) -> tuple[list[types.Type], list[ir.Value]]:
    """Return the types and values for a kernel call, with large named tuples replaced by their addresses."""
    passed_values = [
        builder.bitcast(_get_address(builder, value), cgutils.voidptr_t) if is_passed_by_address(numba_type) else value
        for numba_type, value in zip(argument_types, values, strict=True)
    ]
    return [
        types.voidptr if is_passed_by_address(numba_type) else numba_type for numba_type in argument_types
    ], passed_values


def _load_with_address(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Load a value, and attach `address` to it. LLVM removes the load if only fields are read."""
    value = builder.load(address)
    value.address = address
    return value


class Lowering(Lower):
    """The lowering that kernels and entry points share. It emits no reference counting."""

    def _find_singly_assigned_variable(self) -> None:
        """Extend numba's analysis, which finds only variables that are local to one basic block."""
        blocks = self.func_ir.blocks
        dominators, used = compute_cfg_from_blocks(blocks).dominators(), compute_use_defs(blocks).usemap
        assigning_blocks, using_blocks = defaultdict(list), defaultdict(list)
        for label, block in blocks.items():
            for assignment in block.find_insts(Assign):
                assigning_blocks[assignment.target.name].append(label)
            for name in used[label]:
                using_blocks[name].append(label)

        def is_set_before_use(name: str, label: int) -> bool:
            return all(label < later and label in dominators.get(later, ()) for later in using_blocks[name])

        assigned_once = {
            name for name, labels in assigning_blocks.items() if len(labels) == 1 and is_set_before_use(name, labels[0])
        }
        self._singly_assigned_vars = assigned_once - must_use_alloca(blocks)
        self._blk_local_varmap: dict[str, ir.Value] = {}

    def delvar(self, name: str) -> None:
        pass

    def storevar(self, value: ir.Value, name: str, argidx: int | None = None) -> None:
        if is_passed_by_address(self.typeof(name)) and not hasattr(value, "address"):
            value = _load_with_address(self.builder, _get_address(self.builder, value))
        super().storevar(value, name, argidx)

    def lower_expr(self, resty: types.Type, expr: Any) -> ir.Value:
        builder = self.builder
        if expr.op == "getattr":
            numba_type, value = self.typeof(expr.value.name), self.loadvar(expr.value.name)
            if hasattr(value, "address") and expr.attr in getattr(numba_type, "fields", ()):
                field = numba_type.fields.index(expr.attr)
                loaded = _load_with_address(builder, builder.gep(value.address, [I32(0), I32(field)], inbounds=True))
                return self.context.cast(builder, loaded, numba_type[field], resty)
            if isinstance(numba_type, types.Array) and expr.attr == "shape":
                return builder.extract_value(value, _SHAPE)
        if expr.op == "call" and getattr(self.typeof(expr.func.name), "typing_key", None) is len and not expr.vararg:
            numba_type = self.typeof(expr.args[0].name)
            if isinstance(numba_type, types.Array) and numba_type.ndim:
                length = builder.extract_value(self.loadvar(expr.args[0].name), [_SHAPE, 0])
                return self.context.cast(builder, length, types.intp, resty)
        return super().lower_expr(resty, expr)

    def _get_integer_indices(self, array: Any, index: Any) -> list[tuple[types.Integer, ir.Value]] | None:
        """Return the type and value of each component of an array index, or `None` unless all are integers."""
        numba_type, value = self.typeof(index.name), self.loadvar(index.name)
        is_tuple = isinstance(numba_type, types.BaseTuple)
        index_types = list(numba_type) if is_tuple else [numba_type]
        if not isinstance(self.typeof(array.name), types.Array) or not index_types:
            return None
        if not all(isinstance(index_type, types.Integer) for index_type in index_types):
            return None
        return list(zip(index_types, cgutils.unpack_tuple(self.builder, value) if is_tuple else [value], strict=True))

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> ir.Value:
        if (indices := self._get_integer_indices(value, index)) is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        item = get_array_item(self.context, self.builder, self.typeof(value.name), self.loadvar(value.name), indices)
        return self.context.cast(self.builder, item, signature.return_type, resty)

    def lower_setitem(self, target_var: Any, index_var: Any, value_var: Any, signature: Any) -> None:
        numba_type, indices = self.typeof(target_var.name), self._get_integer_indices(target_var, index_var)
        if indices is None or len(indices) < numba_type.ndim:
            super().lower_setitem(target_var, index_var, value_var, signature)
            return
        context, builder = self.context, self.builder
        item = context.cast(builder, self.loadvar(value_var.name), self.typeof(value_var.name), numba_type.dtype)
        store_item(
            context,
            builder,
            numba_type,
            item,
            _get_item_address(context, builder, numba_type, self.loadvar(target_var.name), indices),
        )


def _get_item_address(
    context: Any, builder: ir.IRBuilder, numba_type: types.Array, array: ir.Value, indices: list[tuple[Any, ir.Value]]
) -> ir.Value:
    """Return the address of `array[indices]`, or of its first element if it is a subarray."""
    shape, strides = (cgutils.unpack_tuple(builder, builder.extract_value(array, part)) for part in (_SHAPE, _STRIDES))
    offsets = []
    for (index_type, index), length in zip(indices, shape, strict=False):
        offset = context.cast(builder, index, index_type, types.intp)
        if index_type.signed:
            offset = builder.select(
                builder.icmp_signed("<", offset, offset.type(0)), builder.add(offset, length), offset
            )
        if context.enable_boundscheck:
            with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", offset, length)):
                context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
        offsets.append(offset)
    data = builder.extract_value(array, _DATA)
    return cgutils.get_item_pointer2(context, builder, data, shape, strides, numba_type.layout, offsets)


def get_array_item(
    context: Any, builder: ir.IRBuilder, numba_type: types.Array, array: ir.Value, indices: list[tuple[Any, ir.Value]]
) -> ir.Value:
    """Return `array[indices]`: an element, or a view if there are fewer indices than axes."""
    address = _get_item_address(context, builder, numba_type, array, indices)
    if len(indices) == numba_type.ndim:
        return load_item(context, builder, numba_type, address)
    view = context.get_value_type(numba_type.copy(ndim=numba_type.ndim - len(indices)))(None)
    view, size = builder.insert_value(view, address, _DATA), cgutils.intp_t(1)
    view = builder.insert_value(view, builder.extract_value(array, _ITEM_SIZE), _ITEM_SIZE)
    for axis, old_axis in enumerate(range(len(indices), numba_type.ndim)):
        length = builder.extract_value(array, [_SHAPE, old_axis])
        view, size = builder.insert_value(view, length, [_SHAPE, axis]), builder.mul(size, length, flags=["nsw"])
        view = builder.insert_value(view, builder.extract_value(array, [_STRIDES, old_axis]), [_STRIDES, axis])
    return builder.insert_value(view, size, _SIZE)


class KernelLowering(Lowering):
    """The lowering of a kernel, which receives large named tuples as pointers."""

    def setup_function(self, fndesc: Any) -> None:
        self._argument_types = fndesc.argtypes
        fndesc.argtypes = tuple(
            types.voidptr if is_passed_by_address(numba_type) else numba_type for numba_type in self._argument_types
        )
        super().setup_function(fndesc)

    def extract_function_arguments(self) -> None:
        self.fnargs = super().extract_function_arguments()
        for argument_index, numba_type in enumerate(self._argument_types):
            if is_passed_by_address(numba_type):
                pointer, layout = self.fnargs[argument_index], self.context.get_value_type(numba_type)
                pointer.add_attribute("noalias")  # nothing writes to a tuple, so its fields may stay in registers
                pointer.attributes.dereferenceable = self.context.get_abi_sizeof(layout)
                self.fnargs[argument_index] = _load_with_address(
                    self.builder, self.builder.bitcast(pointer, layout.as_pointer())
                )


class EntryLowering(Lowering):
    """The lowering of an entry point of `specialise`, which receives large named tuples as integer addresses."""

    def setup_function(self, fndesc: Any) -> None:
        self._argument_types = fndesc.argtypes
        fndesc.argtypes = tuple(
            types.intp if is_passed_by_address(numba_type, ENTRY_MIN_ARRAYS) else numba_type
            for numba_type in self._argument_types
        )
        super().setup_function(fndesc)

    def extract_function_arguments(self) -> None:
        self.fnargs = super().extract_function_arguments()
        for argument_index, numba_type in enumerate(self._argument_types):
            if is_passed_by_address(numba_type, ENTRY_MIN_ARRAYS):
                pointer = self.context.get_value_type(numba_type).as_pointer()
                self.fnargs[argument_index] = _load_with_address(
                    self.builder, self.builder.inttoptr(self.fnargs[argument_index], pointer)
                )


def make_compiler(lowering: type[Lowering]) -> Any:
    """Return a numba compiler class that uses `lowering` instead of the default."""

    @register_pass(mutates_CFG=True, analysis_only=False)
    class LoweringPass(NativeLowering):
        _name = f"ccea_{lowering.__name__}"
        lowering_class: ClassVar = lowering

    class Pipeline(Compiler):
        def define_pipelines(self) -> list[Any]:
            (pipeline,) = super().define_pipelines()
            pipeline.passes = [
                (LoweringPass if step is NativeLowering else step, name) for step, name in pipeline.passes
            ]
            pipeline.finalize()
            return [pipeline]

    return Pipeline
