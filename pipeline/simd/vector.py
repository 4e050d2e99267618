"""A vector type for Numba, which LLVM lowers to whatever vector instructions the CPU has.

Numba vectorises plain loops, but not one that exits early, shuffles or keeps to 16 bits. This type
makes that explicit. Arithmetic and comparison work as in NumPy, except that the element type never widens:
integers wrap, and a scalar operand takes the type of the lanes. Nothing checks bounds.
"""

# mypy: allow-untyped-decorators, allow-subclassing-any

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any
"""A `SimdVector`, in the annotations of kernels."""

Typed = tuple[Any, Callable[..., Any]]
"""What an intrinsic returns: its signature, and a function of context, builder, signature and values."""

_INT = ir.IntType(32)


class SimdVector(types.Type):
    """`count` values of `dtype`, held in registers."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"vector({dtype} x {count})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: SimdVector) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def shuffle(builder: Any, first: Any, second: Any, order: Iterable[int]) -> Any:
    indices = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(indices))(indices))


def _broadcast(context: Any, builder: Any, value: Any, source: Any, lanes: SimdVector) -> Any:
    """`value` as a vector, whether it is one already or a scalar."""
    if isinstance(source, SimdVector):
        return value
    empty = context.get_value_type(lanes)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, lanes.dtype), _INT(0))
    return shuffle(builder, first, first, [0] * lanes.count)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: SimdVector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(lanes).as_pointer())


def call(builder: Any, name: str, *values: Any, result: Any = None) -> Any:
    prototype = ir.FunctionType(result or values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)


def _kind(dtype: Any) -> int:
    """0 for signed integers, 1 for unsigned ones and masks, 2 for floats."""
    return 2 if isinstance(dtype, types.Float) else 0 if getattr(dtype, "signed", False) else 1


def _compare(builder: Any, kind: int, symbol: str, a: Any, b: Any) -> Any:
    return (builder.icmp_signed, builder.icmp_unsigned, builder.fcmp_ordered)[kind](symbol, a, b)


def _define(symbol: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Register a binary operation on two vectors of one type, or on a vector and a scalar."""

    def infer(a: Any, b: Any) -> SimdVector | None:
        vectors = {side for side in (a, b) if isinstance(side, SimdVector)}
        if len(vectors) != 1:
            return None
        lanes = vectors.pop()
        return SimdVector(types.boolean, lanes.count) if gives_mask else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = next(side for side in signature.args if isinstance(side, SimdVector))
        a, b = (
            _broadcast(context, builder, *side, lanes) for side in zip(values, signature.args, strict=True)
        )
        return emit(builder, _kind(lanes.dtype), a, b)

    type_callable(symbol)(lambda _: infer)
    for sides in ((SimdVector, SimdVector), (SimdVector, types.Number), (types.Number, SimdVector)):
        lower_builtin(symbol, *sides)(lower)


def _define_arithmetic(name: str, *instructions: str) -> None:
    for symbol in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
        _define(symbol, lambda builder, kind, a, b: getattr(builder, instructions[kind])(a, b))


def _define_comparison(symbol: Any, spelling: str) -> None:
    _define(symbol, lambda builder, kind, a, b: _compare(builder, kind, spelling, a, b), gives_mask=True)


def minimum(a: Vector, b: Vector) -> Vector:
    raise TypeError("this works only on vectors, inside a kernel")


def maximum(a: Vector, b: Vector) -> Vector:
    raise TypeError("this works only on vectors, inside a kernel")


_define_arithmetic("add", "add", "add", "fadd")
_define_arithmetic("sub", "sub", "sub", "fsub")
_define_arithmetic("mul", "mul", "mul", "fmul")
_define_arithmetic("truediv", "sdiv", "udiv", "fdiv")
_define_arithmetic("and", "and_", "and_")
_define_arithmetic("or", "or_", "or_")
_define_arithmetic("xor", "xor", "xor")
_define_arithmetic("lshift", "shl", "shl")
_define_arithmetic("rshift", "ashr", "lshr")
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define(minimum, lambda builder, kind, a, b: builder.select(_compare(builder, kind, "<", a, b), a, b))
_define(maximum, lambda builder, kind, a, b: builder.select(_compare(builder, kind, ">", a, b), a, b))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, count: Any) -> Typed:
    """`count` elements from a flat `index` of a contiguous array; `count` is a constant."""
    lanes = SimdVector(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, lanes)
        return builder.load(address, align=1, typ=context.get_value_type(lanes))

    return lanes(array, index, count), emit


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: SimdVector) -> Typed:
    if array.dtype != lanes.dtype:
        raise TypeError(f"cannot store {lanes} in {array}")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes), align=1)

    return types.void(array, index, lanes), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, count: Any) -> Typed:
    """`count` copies of a scalar, in its own type."""
    lanes = SimdVector(types.unliteral(value), count.literal_value)
    return lanes(value, count), lambda context, builder, _s, values: _broadcast(
        context, builder, values[0], value, lanes
    )


@intrinsic
def lane(_: Any, lanes: SimdVector, index: Any) -> Typed:
    return lanes.dtype(lanes, index), lambda _c, builder, _s, values: builder.extract_element(*values)


@intrinsic
def where(_: Any, mask: SimdVector, then: Any, otherwise: Any) -> Typed:
    """Choose lane by lane. Either choice may be a scalar; two scalars give lanes of the first's type."""
    vectors = [side for side in (then, otherwise) if isinstance(side, SimdVector)]
    lanes = vectors[0] if vectors else SimdVector(then, mask.count)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        chosen = _broadcast(context, builder, values[1], then, lanes)
        return builder.select(values[0], chosen, _broadcast(context, builder, values[2], otherwise, lanes))

    return lanes(mask, then, otherwise), emit


@intrinsic
def bits(_: Any, mask: SimdVector) -> Typed:
    """An integer whose bit i is lane i of the mask."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def convert(_: Any, source: SimdVector, dtype: Any) -> Typed:
    """Like `astype`: integers are extended or truncated, and floats are rounded towards zero."""
    target = SimdVector(dtype.dtype, source.count)
    source_kind, target_kind = _kind(source.dtype), _kind(target.dtype)
    wider = target.dtype.bitwidth > getattr(source.dtype, "bitwidth", 1)
    if target_kind == 2:
        instruction = ("sitofp", "uitofp", "fpext" if wider else "fptrunc")[source_kind]
    elif source_kind == 2:
        instruction = ("fptosi", "fptoui")[target_kind]
    else:
        instruction = ("sext", "zext")[source_kind] if wider else "trunc"
    return target(source, dtype), lambda context, builder, _s, values: getattr(builder, instruction)(
        values[0], context.get_value_type(target)
    )


@intrinsic
def reinterpret(_: Any, source: SimdVector, dtype: Any) -> Typed:
    """Like `view`: the same bits as lanes of another type."""
    target = SimdVector(dtype.dtype, source.count * source.dtype.bitwidth // dtype.dtype.bitwidth)
    return target(source, dtype), lambda context, builder, _s, values: builder.bitcast(
        values[0], context.get_value_type(target)
    )


@intrinsic
def join(_: Any, first: SimdVector, second: SimdVector) -> Typed:
    lanes = SimdVector(first.dtype, 2 * first.count)
    return lanes(first, first), lambda _c, builder, _s, values: shuffle(
        builder, values[0], values[1], range(lanes.count)
    )


@intrinsic(prefer_literal=True)
def every(_: Any, source: SimdVector, step: Any, start: Any) -> Typed:
    """`source[start::step]`, for a constant step and start."""
    order = range(start.literal_value, source.count, step.literal_value)
    lanes = SimdVector(source.dtype, len(order))
    return lanes(source, step, start), lambda _c, builder, _s, values: shuffle(
        builder, values[0], values[0], order
    )


@intrinsic(prefer_literal=True)
def part(_: Any, source: SimdVector, parts: Any, index: Any) -> Typed:
    """`split(source, parts)[index]`, for constants."""
    count = source.count // parts.literal_value
    order = range(index.literal_value * count, (index.literal_value + 1) * count)
    return SimdVector(source.dtype, count)(source, parts, index), lambda _c, builder, _s, values: shuffle(
        builder, values[0], values[0], order
    )


@intrinsic
def running_sum(_: Any, lanes: SimdVector) -> Typed:
    """Like `cumsum`, for integers."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        sums, zeros = values[0], values[0].type(None)
        for span in (1 << power for power in range(lanes.count.bit_length() - 1)):
            # The upper half of each block takes on the total of the lower half.
            totals = (i // span * span - 1 if i & span else lanes.count for i in range(lanes.count))
            sums = builder.add(sums, shuffle(builder, sums, zeros, totals))
        return sums

    return lanes(lanes), emit


@intrinsic
def total(_: Any, lanes: SimdVector) -> Typed:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        sums, add = values[0], builder.fadd if _kind(lanes.dtype) == 2 else builder.add
        while (half := sums.type.count // 2) >= 1:
            sums = add(
                shuffle(builder, sums, sums, range(half)),
                shuffle(builder, sums, sums, range(half, 2 * half)),
            )
        return builder.extract_element(sums, _INT(0))

    return lanes.dtype(lanes), emit


@intrinsic
def square_root(_: Any, lanes: SimdVector) -> Typed:
    name = f"llvm.sqrt.v{lanes.count}f{lanes.dtype.bitwidth}"
    return lanes(lanes), lambda _c, builder, _s, values: call(builder, name, values[0])


@intrinsic
def multiply_add(_: Any, first: SimdVector, second: SimdVector, addend: SimdVector) -> Typed:
    """`first * second + addend` for floats, fused where the CPU can."""
    name = f"llvm.fmuladd.v{first.count}f{first.dtype.bitwidth}"
    return first(first, first, first), lambda _c, builder, _s, values: call(builder, name, *values)
