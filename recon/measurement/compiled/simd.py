"""Eight float32 lanes as a numba value.

Numba does not vectorise loops as short as a patch row, so the kernels say it themselves. The code is
plain LLVM vector IR, which LLVM lowers for whichever processor it runs on. Indices count elements
of a C-contiguous array of any rank, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="float32x8")


vector = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INDICES, None))


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Eight elements from `index` on. Bytes are converted."""
    is_bytes = isinstance(array, types.Array) and array.dtype == types.uint8 and array.layout == "C"

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = ir.VectorType(ir.IntType(8), LANES) if is_bytes else _FLOATS
        lanes = builder.load(_address(context, builder, signature.args[0], args[0], args[1], stored), align=1)
        return builder.uitofp(lanes, _FLOATS) if is_bytes else lanes

    return (vector(array, types.intp), emit) if is_bytes or _is_floats(array) else None


@intrinsic
def spread(_typing: Any, array: Any, index: Any) -> Any:
    """The element at `index`, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature.args[0], args[0], args[1], ir.FloatType())
        return _broadcast(builder, builder.load(address))

    return (vector(array, types.intp), emit) if _is_floats(array) else None


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write eight elements from `index` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature.args[0], args[0], args[1], _FLOATS), align=4)

    return (types.void(array, types.intp, vector), emit) if _is_floats(array) else None


@intrinsic
def splat(_typing: Any, value: Any) -> Any:
    """A number, in every lane."""
    return vector(types.float32), lambda _context, builder, _signature, args: _broadcast(builder, args[0])


@intrinsic
def total(_typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        (lanes,) = args
        for half in (4, 2, 1):
            swapped = builder.shuffle_vector(lanes, lanes, _INDICES([lane ^ half for lane in range(LANES)]))
            lanes = builder.fadd(lanes, swapped)
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return types.float32(vector), emit


@intrinsic
def larger(_typing: Any, left: Any, right: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return vector(vector, vector), emit


@intrinsic
def smaller(_typing: Any, left: Any, right: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), *args)

    return vector(vector, vector), emit


@intrinsic
def below(_typing: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which `left < right`."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(LANES)), ir.IntType(64))

    return types.int64(vector, vector), emit


@intrinsic
def ones_where_below(_typing: Any, left: Any, right: Any) -> Any:
    """1 in each lane in which `left < right`, and 0 in the others."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), _FLOATS([1.0] * LANES), _FLOATS(None))

    return vector(vector, vector), emit


@intrinsic
def transpose_tile(_typing: Any, source: Any, at: Any, stride: Any, target: Any, to: Any, target_stride: Any) -> Any:
    """Copy an 8 x 8 tile, transposed. Source and target may be the same tile."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row(first: int, number: int) -> Any:
            index = builder.add(args[first + 1], builder.mul(args[first + 2], cgutils.intp_t(number)))
            return _address(context, builder, signature.args[first], args[first], index, _FLOATS)

        rows = [builder.load(row(0, number), align=4) for number in range(LANES)]
        for bit in (1, 2, 4):  # exchange one bit of the row number with the same bit of the lane number
            low = _INDICES([lane + LANES - bit if lane & bit else lane for lane in range(LANES)])
            high = _INDICES([lane + LANES if lane & bit else lane + bit for lane in range(LANES)])
            pairs = [(rows[number & ~bit], rows[number | bit]) for number in range(LANES)]
            rows = [builder.shuffle_vector(*pair, high if number & bit else low) for number, pair in enumerate(pairs)]
        for number in range(LANES):
            builder.store(rows[number], row(3, number), align=4)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def lanewise(_typing: Any, left: Any, right: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])  # lets a * b + c fuse

        return vector(vector, vector), emit

    @overload(operation)
    def _(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return lanewise(left, right)

        return apply if left == right == vector else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
