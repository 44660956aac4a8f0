"""Teaches Numba a vector: 16 float32 or 8 float64 values that arithmetic treats as one number.

These are LLVM's generic vectors, which it builds from what the processor has: one AVX-512
register, two of AVX2, or four of Arm's NEON. Only this file speaks LLVM.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped, unused-ignore]
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .memory import VECTOR_BYTES

# An intrinsic gets its arguments' types, and returns its signature and a function that emits it.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))  # type: ignore[no-untyped-call]


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """A plain number is rounded to the vector's dtype, and repeated in every lane."""
    if kind == vector:
        return value
    empty, index = context.get_value_type(vector)(ir.Undefined), ir.IntType(32)
    first = builder.insert_element(
        empty, context.cast(builder, value, kind, vector.dtype), index(0)
    )
    return builder.shuffle_vector(first, empty, ir.VectorType(index, vector.lanes)(None))


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    pairs = zip(values, signature.args, strict=True)
    return [_as_vector(context, builder, *pair, signature.return_type) for pair in pairs]


def _define(operation: Any, instruction: str) -> None:
    def result_type(a: Any, b: Any) -> Any:
        return next((kind for kind in (a, b) if isinstance(kind, Vector)), None)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # "contract" lets a * b + c be one fused multiply-add.
        a, b = _operands(context, builder, signature, values)
        return getattr(builder, instruction)(a, b, flags=["contract"])

    type_callable(operation)(lambda _: result_type)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *kinds)(emit)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _choice(comparison: str) -> Any:
    @intrinsic
    def choose(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            a, b, then, otherwise = _operands(context, builder, signature, values)
            return builder.select(builder.fcmp_ordered(comparison, a, b), then, otherwise)

        return (a if isinstance(a, Vector) else b)(a, b, then, otherwise), emit

    return choose


# `then if a < b else otherwise`, lane by lane. A comparison with NaN is false.
if_less, if_at_most = _choice("<"), _choice("<=")


@intrinsic
def power_of_two(_: Any, n: Any) -> Any:
    """2ⁿ for whole float64 numbers n from -1022 to 1023, by writing n into the exponent's bits."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), n.lanes)
        in_low_bits = builder.fadd(values[0], values[0].type([2.0**52 + 1023] * n.lanes))
        bits = builder.shl(builder.bitcast(in_low_bits, integers), integers([52] * n.lanes))
        return builder.bitcast(bits, values[0].type)

    return n(n), emit


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's values make a vector."""
    return types.intp(array), lambda *_: cgutils.intp_t(Vector(array.dtype).lanes)


@intrinsic
def zeros(_: Any, array: Any) -> Any:
    """A vector of zeros with the array's dtype."""
    vector = Vector(array.dtype)
    return vector(array), lambda context, *_: context.get_value_type(vector)(None)


def _address(context: Any, builder: Any, signature: Any, values: Any, target: Any) -> Any:
    """Of array[index], the first two arguments. Negative indices do not wrap round."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    address = builder.bitcast(array.data, cgutils.voidptr_t)
    indices, strides = (cgutils.unpack_tuple(builder, part) for part in (values[1], array.strides))
    for index, stride in zip(indices, strides, strict=True):
        address = builder.gep(address, [builder.mul(index, stride)])
    return builder.bitcast(address, context.get_value_type(target).as_pointer())


def _index(array: Any) -> Any:
    return types.UniTuple(types.intp, array.ndim)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at array[index]. The last axis must be contiguous."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector), align=1)

    return vector(array, _index(array)), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of `load`. It takes a single value of the array's dtype too."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector), align=1)

    return types.void(array, _index(array), vector), emit


@intrinsic
def repeated(_: Any, array: Any, index: Any) -> Any:
    """The one value array[index], in every lane."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = builder.load(_address(context, builder, signature, values, array.dtype))
        return _as_vector(context, builder, value, array.dtype, vector)

    return vector(array, _index(array)), emit


@intrinsic
def transposed(_: Any, array: Any) -> Any:
    """A view with the last two axes swapped."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        for field in ("shape", "strides"):
            *others, rows, columns = cgutils.unpack_tuple(builder, getattr(view, field))
            setattr(view, field, cgutils.pack_array(builder, [*others, columns, rows]))
        return view._getvalue()

    return array(array), emit


@intrinsic
def flushed(_: Any, vector: Any) -> Any:
    """With zero for values below the dtype's normal range: 1e-38, or 2e-308 for float64."""
    smallest = float(np.finfo(str(vector.dtype)).smallest_normal)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        (value,), kind = values, values[0].type
        below = builder.fcmp_ordered("<", value, kind([smallest] * vector.lanes))
        above = builder.fcmp_ordered(">", value, kind([-smallest] * vector.lanes))
        return builder.select(builder.and_(below, above), kind(None), value)

    return vector(vector), emit
