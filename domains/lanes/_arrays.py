"""Arrays of lanes, and conversions between them and ordinary arrays."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np import numpy_support
from numpy.typing import NDArray

from domains.lanes._compile import IS_JIT_ENABLED
from domains.lanes._kernels import kernel
from domains.lanes._lowering import get_array_item
from domains.lanes._maths import spread
from domains.lanes._symbols import FLOAT_VECTOR, I32, UINT32_VECTOR, WIDTH, splat
from domains.lanes._types import Lanes, Mask, any_lane, lanes_type, mask_type, register_intrinsic, where

#: An array of `Lanes`. It must be aligned to its item size, so allocate it with `zeros`.
LaneArray: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
Integers: TypeAlias = NDArray[np.int64]

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])

DTYPE = np.dtype(f"V{4 * WIDTH}" if IS_JIT_ENABLED else np.float32)
_TILE_SIZE = min(4, WIDTH)
if IS_JIT_ENABLED:
    numpy_support.FROM_DTYPE[DTYPE] = lanes_type

#: `array[unsigned(k)]` skips the wraparound test for negative indices, which matters in inner loops.
unsigned: Callable[[int], int] = np.uint64  # type: ignore[assignment]


def zeros(*shape: int) -> LaneArray:
    """Allocate an aligned lane array of zeros. Kernels cannot call it.

    Args:
        *shape: The length of each axis, without the lanes.

    Returns:
        An array with one `Lanes` value per element.
    """
    size = math.prod(shape) * DTYPE.itemsize
    buffer = np.zeros(size + DTYPE.itemsize, np.uint8)
    return np.ndarray(shape, DTYPE, buffer, -buffer.ctypes.data % DTYPE.itemsize)


def floats(array: LaneArray) -> Floats:
    """Return a float32 view, of shape (..., WIDTH), of a lane array of shape (...). Kernels may call it."""
    return array[..., None].view(np.float32)


@register_intrinsic(floats)
def _compile_floats(array: types.Array) -> Any:
    view = types.Array(types.float32, array.ndim + 1, array.layout)

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        source = context.make_array(array)(context, builder, values[0])
        result = context.make_array(view)(context, builder)
        shape = [*cgutils.unpack_tuple(builder, source.shape), cgutils.intp_t(WIDTH)]
        strides = [*cgutils.unpack_tuple(builder, source.strides), cgutils.intp_t(4)]
        data = builder.bitcast(source.data, result.data.type)
        context.populate_array(result, data=data, shape=shape, strides=strides, itemsize=4, meminfo=None)
        return result._getvalue()

    return view(array), lower


def allocate_blocks(arrays: Arrays, blocks: int) -> Arrays:
    """Allocate zeroed arrays like those of the named tuple `arrays`, with an added first axis of length `blocks`."""

    def allocate_field(field: Any) -> Any:
        if isinstance(field, tuple):
            return allocate_blocks(field, blocks)
        return zeros(blocks, *field.shape) if field.dtype == DTYPE else np.zeros((blocks, *field.shape), field.dtype)

    return type(arrays)(*map(allocate_field, arrays))


def get_block(arrays: Arrays, index: int) -> Arrays:
    """Return the named tuple of `array[index]` for each array in `arrays`. Kernels may call it."""
    return type(arrays)(*(get_block(field, index) if isinstance(field, tuple) else field[index] for field in arrays))


@register_intrinsic(get_block)
def _compile_block(arrays: types.BaseNamedTuple, index: types.Integer) -> Any:
    def get_block_type(numba_type: Any) -> types.Type:
        if isinstance(numba_type, types.Array):
            return numba_type.copy(ndim=numba_type.ndim - 1)
        return types.BaseTuple.from_types([get_block_type(field) for field in numba_type], numba_type.instance_class)

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        def index_value(numba_type: Any, value: ir.Value) -> ir.Value:
            if isinstance(numba_type, types.Array):
                return get_array_item(context, builder, numba_type, value, [(types.intp, values[1])])
            return context.make_tuple(
                builder,
                get_block_type(numba_type),
                list(map(index_value, numba_type, cgutils.unpack_tuple(builder, value))),
            )

        return index_value(arrays, values[0])

    return get_block_type(arrays)(arrays, types.intp), lower


def _get_lane_addresses(
    context: Any, builder: ir.IRBuilder, array_type: types.Array, array_value: ir.Value, index: ir.Value
) -> ir.Value:
    """Return the vector whose lane k is the address of the k-th float of `array[int(index)]`, for a lane array."""
    array = context.make_array(array_type)(context, builder, array_value)
    offset_type = ir.VectorType(cgutils.intp_t, WIDTH)
    if array_type.is_contig:
        stride = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    else:
        stride = builder.extract_value(array.strides, 0)
    offsets = builder.mul(builder.sext(builder.fptosi(index, UINT32_VECTOR), offset_type), splat(builder, stride))
    offsets = builder.add(offsets, ir.Constant(offset_type, [cgutils.intp_t(4 * lane) for lane in range(WIDTH)]))
    addresses = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offsets], source_etype=cgutils.int8_t)
    addresses.type = ir.VectorType(cgutils.voidptr_t, WIDTH)  # llvmlite assumes a scalar index
    return addresses


def _call_llvm(builder: ir.IRBuilder, name: str, return_type: ir.Type, *arguments: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def _read_unchecked(table: NDArray[Any], index: Lanes) -> Lanes:
    return table[int(index)]


@register_intrinsic(_read_unchecked)
def _compile_read(table: types.Array, index: types.Type) -> Any:
    """Emit one scalar load per lane. With `llvm.masked.gather`, `lookup` takes a quarter longer on AVX2."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        array = context.make_array(table)(context, builder, values[0])
        indices, result = builder.fptosi(values[1], UINT32_VECTOR), ir.Constant(FLOAT_VECTOR, None)
        for lane in map(I32, range(WIDTH)):
            lane_index = builder.sext(builder.extract_element(indices, lane), cgutils.intp_t)
            address = cgutils.get_item_pointer(context, builder, table, array, [lane_index])
            if table.dtype == lanes_type:
                element = builder.load(builder.gep(builder.bitcast(address, FLOAT_VECTOR.element.as_pointer()), [lane]))
            else:
                element = context.unpack_value(builder, table.dtype, address)
                element = context.cast(builder, element, table.dtype, types.float32)
            result = builder.insert_element(result, element, lane)
        return result

    is_vector = isinstance(table, types.Array) and table.ndim == 1
    return (lanes_type(table, lanes_type), lower) if is_vector else None


def _write_unchecked(array: LaneArray, index: Lanes, value: Lanes, mask: Mask) -> None:
    if mask:
        array[int(index)] = value


@register_intrinsic(_write_unchecked)
def _compile_write(array: types.Array, index: types.Type, value: types.Type, mask: types.Type) -> Any:
    """LLVM emits a scatter instruction if the CPU has a suitable one, and scalar stores otherwise."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        addresses = _get_lane_addresses(context, builder, array, values[0], values[1])
        name = f"llvm.masked.scatter.v{WIDTH}f32.v{WIDTH}p0"
        _call_llvm(builder, name, ir.VoidType(), values[2], addresses, I32(4), values[3])

    is_lane_vector = isinstance(array, types.Array) and array.ndim == 1 and array.dtype == lanes_type and array.mutable
    return (types.void(array, lanes_type, lanes_type, mask_type), lower) if is_lane_vector else None


@kernel(inline=True)
def lookup(table: NDArray[Any], index: Lanes) -> Lanes:
    """Read `table[int(index)]`, with a different index in each lane.

    Args:
        table: A one-dimensional array of numbers or of lanes.
        index: The index, which is truncated towards zero.

    Returns:
        The element, or NaN if `index` is out of bounds. It does not raise, since `where` may discard the lane.
    """
    if not len(table):
        return spread(np.nan)
    is_in_bounds = (index > -1.0) & (index < len(table))
    return where(is_in_bounds, _read_unchecked(table, where(is_in_bounds, index, 0.0)), np.nan)


@kernel(inline=True)
def scatter_set(array: LaneArray, index: Lanes, value: Lanes, mask: Mask = True) -> None:
    """Write `array[int(index)] = value`, with a different index in each lane. Each lane writes only its own data.

    Args:
        array: A one-dimensional lane array, such as a row of a field of the state.
        index: The index, which is truncated towards zero. A negative index does not count from the end.
        value: The value to write.
        mask: The lanes that write; all by default. The index of any other lane is ignored.

    Raises:
        IndexError: If a lane that writes has an invalid index. An episode that has ended is
            still stepped until its block ends, so its index must stay valid or be masked.
    """
    lane_index = spread(index)
    is_in_bounds = (lane_index > -1.0) & (lane_index < len(array))
    if any_lane(mask & ~is_in_bounds):
        raise IndexError("the index of scatter_set or scatter_add is outside its array")
    _write_unchecked(array, where(is_in_bounds, lane_index, 0.0), value, mask & is_in_bounds)


@kernel(inline=True)
def scatter_add(array: LaneArray, index: Lanes, value: Lanes, mask: Mask = True) -> None:
    """Compute `array[int(index)] += value`, with a different index in each lane.

    Args:
        array: A one-dimensional lane array, such as a row of a field of the state.
        index: The index, as in `scatter_set`.
        value: The value to add.
        mask: The lanes that add; all by default. The index of any other lane is ignored.

    Raises:
        IndexError: If a lane that adds has an index that is NaN or out of bounds.
    """
    scatter_set(array, index, lookup(array, spread(index)) + value, mask)


def _transpose(source: Floats, rows: Integers, column: int, out: LaneArray) -> None:
    """Copy `_TILE_SIZE` columns of `source[rows]`, from `column` on, to the lanes of `out`."""
    out[column] = source[rows[0], column]


@register_intrinsic(_transpose)
def _compile_transpose(source: types.Array, rows: types.Array, column: types.Integer, out: types.Array) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        def get_address(argument: int, *index: ir.Value) -> ir.Value:
            numba_type = signature.args[argument]
            return cgutils.get_item_pointer(
                context, builder, numba_type, context.make_array(numba_type)(context, builder, values[argument]), index
            )

        def shuffle(a: ir.Value, b: ir.Value, lane_indices: list[int]) -> ir.Value:
            return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lane_indices)), lane_indices))

        tile_row_pointer = ir.VectorType(FLOAT_VECTOR.element, _TILE_SIZE).as_pointer()
        starts = [
            get_address(0, builder.load(get_address(1, cgutils.intp_t(lane))), values[2]) for lane in range(WIDTH)
        ]
        tile_rows = [builder.load(builder.bitcast(start, tile_row_pointer), align=4) for start in starts]
        # Vector k holds rows k, k + 4, ...; a 4 x 4 transpose within each 128 bits remains.
        vectors = []
        for k in range(_TILE_SIZE):
            parts = tile_rows[k::_TILE_SIZE]
            while len(parts) > 1:
                concatenation = list(range(2 * parts[0].type.count))
                parts = [shuffle(a, b, concatenation) for a, b in zip(parts[::2], parts[1::2], strict=True)]
            vectors += parts
        low = [start + offset for start in range(0, WIDTH, _TILE_SIZE) for offset in (0, WIDTH, 1, WIDTH + 1)]
        for _round in range(2):
            vectors = [shuffle(vectors[k], vectors[k + 2], [p + half for p in low]) for k in (0, 1) for half in (0, 2)]
        for k, vector in enumerate(vectors):
            builder.store(vector, get_address(3, builder.add(values[2], cgutils.intp_t(k))))

    return types.void(source, rows, types.intp, out), lower


@kernel(inline=False)
def gather_rows(source: Floats, rows: Integers, out: LaneArray) -> None:
    """Set lane k of `out` to the row `source[rows[k]]`. Both arrays must be C-contiguous."""
    tiled_count = len(out) - len(out) % _TILE_SIZE
    for column in range(0, tiled_count, _TILE_SIZE):
        _transpose(source, rows, column, out)
    scalars = floats(out)
    for column in range(tiled_count, len(out)):
        for lane in range(WIDTH):
            scalars[column, lane] = source[rows[lane], column]


@kernel
def scatter_rows(source: LaneArray, out: Floats) -> None:
    """Set the row `out[k]` to lane k of `source`, flattened. `source` must be C-contiguous."""
    scalars = floats(source).flat
    for lane in range(WIDTH):
        row = out[lane]
        for column in range(source.size):
            row[column] = scalars[column * WIDTH + lane]


@kernel(inline=True)
def fill(array: LaneArray, value: Lanes) -> None:
    """Set every element of the C-contiguous lane array `array` to `value`."""
    flat = array.flat
    for index in range(array.size):
        flat[index] = value


@kernel(inline=True)
def argmax(values: LaneArray) -> Lanes:
    """Return the index of the maximum of `values` in each lane. Ties go to the lowest index."""
    best_index, best_value = spread(0.0), values[0]
    for index in range(1, len(values)):
        best_index = where(values[index] > best_value, index, best_index)
        best_value = max(best_value, values[index])
    return best_index
