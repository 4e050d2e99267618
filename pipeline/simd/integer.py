"""Operations on small integers for which x86 has an instruction that LLVM doesn't find by itself.

Each has a portable form too, with the same result.
"""

# mypy: allow-untyped-decorators

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sightd.pipeline.simd.target import FEATURES
from sightd.pipeline.simd.vector import SimdVector, Typed, call, shuffle

_INT16, _INT32 = ir.IntType(16), ir.IntType(32)

_EXTENSIONS = {128: "ssse3", 256: "avx2", 512: "avx512bw"}
_INSTRUCTIONS = {
    "pshufb": {128: "ssse3.pshuf.b.128", 256: "avx2.pshuf.b", 512: "avx512.pshuf.b.512"},
    "pmaddubsw": {256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"},
    "pmaddwd": {256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"},
    "pmulhrsw": {256: "avx2.pmul.hr.sw", 512: "avx512.pmul.hr.sw.512"},
    "packssdw": {256: "avx2.packssdw", 512: "avx512.packssdw.512"},
    "psignw": {256: "avx2.psign.w"},
}
"""LLVM's names, by the bits in a register."""


def _x86(builder: Any, instruction: str, element: Any, a: Any, b: Any) -> Any:
    """An instruction on as many registers as the operands fill, or None if this CPU has no form that fits."""
    forms = {bits: name for bits, name in _INSTRUCTIONS[instruction].items() if _EXTENSIONS[bits] in FEATURES}
    count = a.type.count
    bits = count * a.type.element.width
    if bits in forms:
        result = ir.VectorType(element, bits // element.width)
        return call(builder, f"llvm.x86.{forms[bits]}", a, b, result=result)
    if not forms or bits < min(forms):
        return None
    low, high = (
        _x86(builder, instruction, element, shuffle(builder, a, a, half), shuffle(builder, b, b, half))
        for half in (range(count // 2), range(count // 2, count))
    )
    return shuffle(builder, low, high, range(2 * low.type.count))


def _filled(like: Any, value: int) -> Any:
    return like.type([value] * like.type.count)


def _add_pairs(builder: Any, values: Any) -> Any:
    even, odd = (shuffle(builder, values, values, range(start, values.type.count, 2)) for start in (0, 1))
    return builder.add(even, odd)


@intrinsic
def look_up(_: Any, tables: SimdVector, indices: SimdVector) -> Typed:
    """`table[indices]` within each 16 bytes."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        if found := _x86(builder, "pshufb", ir.IntType(8), *values):
            return found
        parts = []
        for start in range(0, tables.count, 16):
            table = shuffle(builder, values[0], values[0], range(start, start + 16))
            found = table.type(ir.Undefined)
            for position in range(16):
                index = builder.extract_element(values[1], _INT32(start + position))
                found = builder.insert_element(found, builder.extract_element(table, index), _INT32(position))
            parts.append(found)
        while len(parts) > 1:
            parts = [*parts[2:], shuffle(builder, parts[0], parts[1], range(2 * parts[0].type.count))]
        return parts[0]

    return tables(tables, indices), emit


@intrinsic
def dot_pairs(_: Any, pixels: SimdVector, weights: SimdVector) -> Typed:
    """`(pixels * weights).reshape(-1, 2).sum(1)` for uint8 and int8 lanes. The sums must fit int16."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        wide = ir.VectorType(_INT16, pixels.count)
        return _x86(builder, "pmaddubsw", _INT16, *values) or _add_pairs(
            builder, builder.mul(builder.zext(values[0], wide), builder.sext(values[1], wide))
        )

    return SimdVector(types.int16, pixels.count // 2)(pixels, weights), emit


@intrinsic
def multiply_q15(_: Any, first: SimdVector, second: SimdVector) -> Typed:
    """`first * second / 2**15` for int16 lanes, with halves rounded up."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        if product := _x86(builder, "pmulhrsw", _INT16, *values):
            return product
        exact = builder.mul(*(builder.sext(value, ir.VectorType(_INT32, first.count)) for value in values))
        rounded = builder.ashr(builder.add(exact, _filled(exact, 1 << 14)), _filled(exact, 15))
        return builder.trunc(rounded, values[0].type)

    return first(first, first), emit


@intrinsic
def copy_sign(_: Any, magnitudes: SimdVector, signs: SimdVector) -> Typed:
    """Like `copysign`, for 16-bit lanes. Where a sign is zero, the magnitude must be."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        # AVX-512 has no such instruction, but negates under a mask.
        if "avx512bw" not in FEATURES and (signed := _x86(builder, "psignw", _INT16, *values)):
            return signed
        zeros = _filled(values[0], 0)
        is_negative = builder.icmp_signed("<", values[1], zeros)
        return builder.select(is_negative, builder.sub(zeros, values[0]), values[0])

    return signs(magnitudes, signs), emit


@intrinsic
def sum_fours(_: Any, a: SimdVector, b: SimdVector, c: SimdVector, d: SimdVector) -> Typed:
    """`concatenate([a, b, c, d]).reshape(-1, 4).sum(1)` for int16 lanes. No partial sum may overflow."""
    count = a.count

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        def add_pairs(first: Any, second: Any) -> Any:
            """Within each eight lanes, the four sums of the first and then those of the second."""
            halves = [_x86(builder, "pmaddwd", _INT32, each, _filled(each, 1)) for each in (first, second)]
            if all(halves):
                return _x86(builder, "packssdw", _INT16, *halves)
            starts = (side + block for block in range(0, count, 8) for side in (0, count))
            order = [start + lane for start in starts for lane in range(8)]
            return _add_pairs(builder, shuffle(builder, first, second, order))

        sums = add_pairs(add_pairs(*values[:2]), add_pairs(*values[2:]))
        starts = (block + 2 * source for source in range(4) for block in range(0, count, 8))
        return shuffle(builder, sums, sums, (start + lane for start in starts for lane in (0, 1)))

    return a(a, a, a, a), emit


@intrinsic
def count_ones(_: Any, number: Any) -> Typed:
    return types.int64(types.int64), lambda _c, builder, _s, values: builder.ctpop(values[0])


@intrinsic
def lowest_one(_: Any, number: Any) -> Typed:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda _c, builder, _s, values: builder.cttz(values[0], ir.IntType(1)(0))
