"""Fixed-length vectors for Numba kernels, which LLVM maps onto the SIMD registers of any processor.

Numba vectorises long, plain loops by itself, but not short ones, nor those that look up pixels. A `Vector` takes
+ - * / and < <= >= with another or with a scalar, which is cast to its type. A comparison gives 1 or 0 in each lane.

Arrays must be contiguous. `at` counts elements from the array's start, and no bounds are checked. Numba does not
recompile a cached kernel when only this file changes, so delete `__pycache__` after editing it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

_INDEX = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # its annotations mislead mypy about the result


class Vector(types.Type):
    def __init__(self, dtype: types.Float, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


@intrinsic(prefer_literal=True)
def load(_typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Consecutive elements. `lanes` is a constant. Unsigned integers become float32."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    result = Vector(array.dtype if isinstance(array.dtype, types.Float) else types.float32, lanes.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), result.lanes)
        found = builder.load(_pointer(context, builder, array, values[0], values[1], stored), align=1)
        return _converted(builder, found, context.get_value_type(result))

    return result(array, types.intp, lanes), generate


@intrinsic
def store(_typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write consecutive elements of an array of floats."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        stored = ir.VectorType(context.get_data_type(array.dtype), vector.lanes)
        pointer = _pointer(context, builder, array, values[0], values[1], stored)
        builder.store(_converted(builder, values[2], stored), pointer, align=1)

    return types.none(array, types.intp, vector), generate


@intrinsic(prefer_literal=True)
def load_square(_typing: Any, array: Any, at: Any, stride: Any, side: Any) -> Any:
    """`side` rows of `side` floats, `stride` elements apart. `side` is a constant power of two."""
    if not isinstance(side, types.IntegerLiteral):
        return None
    count = side.literal_value

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        row = ir.VectorType(context.get_data_type(array.dtype), count)
        starts = (builder.add(values[1], builder.mul(values[2], values[2].type(n))) for n in range(count))
        parts = [builder.load(_pointer(context, builder, array, values[0], start, row), align=1) for start in starts]
        while len(parts) > 1:
            joined = _constants(range(2 * parts[0].type.count))
            parts = [builder.shuffle_vector(a, b, joined) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    return Vector(array.dtype, count**2)(array, types.intp, types.intp, side), generate


@intrinsic
def gather(_typing: Any, array: Any, at: Any) -> Any:
    """The 64 bits from each lane's index on: a tuple of two vectors for float32 elements, and of four for uint16."""
    bits = array.dtype.bitwidth
    result = types.UniTuple(at, 64 // bits)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        indexes = builder.fptosi(values[1], ir.VectorType(_INDEX, at.lanes))
        words = ir.VectorType(word, at.lanes)(ir.Undefined)
        for lane in map(_INDEX, range(at.lanes)):
            pointer = _pointer(context, builder, array, values[0], builder.extract_element(indexes, lane), word)
            words = builder.insert_element(words, builder.load(pointer, align=1), lane)
        parts = []
        for shift in range(0, 64, bits):  # little-endian
            part = builder.lshr(words, words.type([shift] * at.lanes))
            part = builder.trunc(part, ir.VectorType(ir.IntType(bits), at.lanes))
            part = builder.bitcast(part, ir.VectorType(context.get_data_type(array.dtype), at.lanes))
            parts.append(_converted(builder, part, values[1].type))
        return context.make_tuple(builder, result, parts)

    return result(array, at), generate


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, at: Any, pointee: Any) -> Any:
    assert array_type.layout == "C", "the array must be contiguous"
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), pointee.as_pointer())


def _converted(builder: Any, vector: Any, wanted: Any) -> Any:
    if isinstance(vector.type.element, ir.IntType):
        return builder.uitofp(vector, wanted)
    if vector.type == wanted:
        return vector
    return (builder.fpext if isinstance(wanted.element, ir.DoubleType) else builder.fptrunc)(vector, wanted)


def _constants(numbers: Any) -> Any:
    numbers = list(numbers)
    return ir.VectorType(_INDEX, len(numbers))(numbers)


def _broadcast(context: Any, builder: Any, value: Any, own: Any, vector: Vector) -> Any:
    if isinstance(own, Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, own, vector.dtype), _INDEX(0))
    return builder.shuffle_vector(first, empty, _constants([0] * vector.lanes))


def _lanewise(function: Any, emit: Callable[..., Any]) -> Any:
    """Define a function of two vectors, or of a vector and a scalar in either order."""

    @type_callable(function)
    def _type(_typing: Any) -> Any:
        def typer(a: Any, b: Any) -> Vector | None:
            vector, other = (a, b) if isinstance(a, Vector) else (b, a)
            return (
                vector if isinstance(vector, Vector) and (other == vector or isinstance(other, types.Number)) else None
            )

        return typer

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair, signature.return_type) for pair in pairs))

    for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *pair)(generate)
    return function


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(symbol, a, b), a.type)


def _choice(symbol: str) -> Callable[..., Any]:
    """Like Python's min and max, it keeps a NaN that comes first."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, b, a), b, a)


def _llvm_function(name: str) -> Any:
    def typer(_typing: Any, vector: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            kind, full_name = values[0].type, f"llvm.{name}.v{vector.lanes}f{vector.dtype.bitwidth}"
            function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), full_name)
            return builder.call(function, values)

        return vector(vector), generate

    return intrinsic(typer)


def _reduction(emit: Callable[..., Any]) -> Any:
    """Combine a vector's lanes into a scalar, by halves. Their number must be a power of two."""

    def typer(_typing: Any, vector: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            rest = values[0]
            while half := rest.type.count // 2:
                halves = (builder.shuffle_vector(rest, rest, _constants(range(at, at + half))) for at in (0, half))
                rest = emit(builder, *halves)
            return builder.extract_element(rest, _INDEX(0))

        return vector.dtype(vector), generate

    return intrinsic(typer)


for _name in "add", "sub", "mul", "truediv":
    for _function in getattr(operator, _name), getattr(operator, f"i{_name}"):
        _lanewise(_function, getattr(ir.IRBuilder, f"f{_name.removeprefix('true')}"))
_lanewise(operator.lt, _comparison("<"))
_lanewise(operator.le, _comparison("<="))
_lanewise(operator.ge, _comparison(">="))
minimum = _lanewise(lambda _a, _b: None, _choice("<"))
maximum = _lanewise(lambda _a, _b: None, _choice(">"))
sqrt, floor = _llvm_function("sqrt"), _llvm_function("floor")
total, product, smallest = map(_reduction, (ir.IRBuilder.fadd, ir.IRBuilder.fmul, _choice("<")))
