"""Several floats as one SIMD vector, for kernels. Numba's own vectorizer gives up on loops as short as ours.

LLVM maps lanes to whatever vector instructions the processor has. Each step but `multiply_add` is rounded as IEEE 754
says, so every processor gives the same result.
"""

import operator
from typing import Any

import numba as nb
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from graphbuilder_engine.jit.words import address, primitive

_INDEX = ir.IntType(32)


def aligned_zeros(shape: int | tuple[int, int], dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that a row of lanes does not straddle two."""
    count = int(np.prod(shape))
    padded = np.zeros(count + 64, dtype)
    return padded[-padded.ctypes.data % 64 // padded.itemsize :][:count].reshape(shape)


class _Lanes(nb.types.Type):
    def __init__(self, item: Any, count: int) -> None:
        super().__init__(f"lanes({item}, {count})")
        self.item, self.count = item, count
        self.vector = ir.VectorType(ir.DoubleType() if item == nb.float64 else ir.FloatType(), count)


register_model(_Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, lanes.vector))


def _shuffled(builder: Any, vector: Any, places: list[int]) -> Any:
    """A place past the vector's end gives zero."""
    return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(_INDEX, len(places))(places))


def _filled(builder: Any, number: Any, lanes: _Lanes) -> Any:
    return _shuffled(builder, builder.insert_element(lanes.vector(None), number, _INDEX(0)), [0] * lanes.count)


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments as lanes: a number fills them all."""
    lanes = signature.return_type
    return [
        value if kind == lanes else _filled(builder, context.cast(builder, value, kind, lanes.item), lanes)
        for value, kind in zip(arguments, signature.args, strict=True)
    ]


def _define(function: Any, instruction: Any) -> None:
    """Let `function` take lanes and then lanes or a number, or the other way round."""
    type_callable(function)(
        lambda _context: lambda left, right: next((kind for kind in (left, right) if isinstance(kind, _Lanes)), None)
    )
    for kinds in ((_Lanes, _Lanes), (_Lanes, nb.types.Number), (nb.types.Number, _Lanes)):
        lower_builtin(function, *kinds)(lambda *call: instruction(call[1], *_operands(*call)))


def _higher(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def higher(left: Any, right: Any) -> Any:
    """The greater of the two in each lane."""


_define(higher, _higher)
_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


def loader(count: int) -> Any:
    """Gives load(array, index): the `count` numbers from there on, which must exist. Integers become float32."""

    @primitive
    def load(_context: Any, array: Any, index: Any) -> Any:
        lanes = _Lanes(nb.float64 if array.dtype == nb.float64 else nb.float32, count)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            stored = ir.VectorType(context.get_data_type(array.dtype), count)
            loaded = builder.load(address(context, builder, signature, arguments, stored), align=1)
            if array.dtype == lanes.item:
                return loaded
            return (builder.sitofp if array.dtype.signed else builder.uitofp)(loaded, lanes.vector)

        return lanes(array, nb.int64), generate

    return load


@primitive
def store(_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], address(context, builder, signature, arguments, lanes.vector), align=1)

    return nb.void(array, nb.int64, lanes), generate


@primitive
def multiply_add(_context: Any, factor: Any, lanes: Any, total: Any) -> Any:
    """factor * lanes + total, in one instruction where the processor has it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, before = _operands(context, builder, signature, arguments)
        return builder.fadd(before, builder.fmul(left, right, flags=["contract"]), flags=["contract"])

    return lanes(factor, lanes, total), generate


def _reduced(builder: Any, vector: Any, instruction: Any) -> Any:
    """Each lane holds the pairwise reduction of all."""
    count = step = vector.type.count
    while step := step // 2:
        vector = instruction(builder, vector, _shuffled(builder, vector, [lane ^ step for lane in range(count)]))
    return vector


@primitive
def sum_of(_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(_reduced(builder, arguments[0], ir.IRBuilder.fadd), _INDEX(0))

    return lanes.item(lanes), generate


@primitive
def peak(_context: Any, lanes: Any) -> Any:
    """The greatest number, and the first lane that has it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        top = _reduced(builder, arguments[0], _higher)
        at_top = builder.bitcast(builder.fcmp_ordered("==", top, arguments[0]), ir.IntType(lanes.count))
        lane = builder.zext(builder.cttz(at_top, cgutils.false_bit), ir.IntType(64))
        return context.make_tuple(builder, signature.return_type, [builder.extract_element(top, _INDEX(0)), lane])

    return nb.types.Tuple([lanes.item, nb.int64])(lanes), generate


@primitive
def draw_lane(_context: Any, chances: Any, uniform: Any) -> Any:
    """A lane drawn in proportion to its number, and how far into that number the draw fell. It has no branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count, word, (running, fraction) = chances.count, ir.IntType(64), arguments

        def shifted(vector: Any, by: int) -> Any:
            return _shuffled(builder, vector, [count] * by + list(range(count - by)))

        for power in range(count.bit_length() - 1):
            running = builder.fadd(running, shifted(running, 1 << power))
        drawn = builder.fmul(builder.extract_element(running, word(count - 1)), fraction)
        below = builder.fcmp_ordered("<=", running, _filled(builder, drawn, chances))
        lane = builder.zext(builder.ctpop(builder.bitcast(below, ir.IntType(count))), word)
        lane = builder.and_(lane, word(count - 1))
        rest = builder.fsub(drawn, builder.extract_element(shifted(running, 1), lane))
        return context.make_tuple(builder, signature.return_type, [lane, rest])

    return nb.types.Tuple([nb.int64, chances.item])(chances, chances.item), generate
