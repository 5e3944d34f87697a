"""Sixteen floats at once, for kernels. Numba's own vectorizer gives up on loops as short as a row of partitions.

LLVM maps these to whatever vector instructions the processor has. Each step is rounded as IEEE 754 says, so every
processor gives the same result.
"""

import operator
from typing import Any

import numba as nb
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_VECTOR, _INDEX = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


def on_a_line(count: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that a row of lanes does not straddle two."""
    padded = np.zeros(count + 64, dtype)
    return padded[-padded.ctypes.data % 64 // padded.itemsize :][:count]


class _Lanes(nb.types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, type: models.PrimitiveModel(manager, type, _VECTOR))


def _higher(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, LANES)(lanes))


def _widened(context: Any, builder: Any, value: Any, type: Any) -> Any:
    if type == _LANES:
        return value
    single = builder.insert_element(_VECTOR(None), context.cast(builder, value, type, nb.float32), _INDEX(0))
    return _pick(builder, single, [0] * LANES)


def _define(function: Any, instruction: Any) -> None:
    """Let `function` take lanes and then lanes or a number, or the other way round."""
    type_callable(function)(lambda _context: lambda left, right: _LANES if _LANES in (left, right) else None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return instruction(
            builder, *(_widened(context, builder, *it) for it in zip(arguments, signature.args, strict=True))
        )

    for types in ((_Lanes, _Lanes), (_Lanes, nb.types.Number), (nb.types.Number, _Lanes)):
        lower_builtin(function, *types)(generate)


def higher(left: Any, right: Any) -> Any:
    """In a kernel: the greater of the two in each lane."""


_define(higher, _higher)
_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


@intrinsic
def _load(_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = builder.load(_address(context, builder, signature, arguments), align=1)
        if array.dtype == nb.float32:
            return loaded
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(loaded, _VECTOR)

    return _LANES(array, nb.int64), generate


@intrinsic
def _store(_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return nb.void(array, nb.int64, lanes), generate


@intrinsic
def _peak(_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        top = arguments[0]
        for step in (8, 4, 2, 1):
            top = _higher(builder, top, _pick(builder, top, [lane ^ step for lane in range(LANES)]))
        at_top = builder.bitcast(builder.fcmp_ordered("==", top, arguments[0]), ir.IntType(LANES))
        lane = builder.zext(builder.cttz(at_top, cgutils.false_bit), ir.IntType(64))
        return context.make_tuple(builder, signature.return_type, [builder.extract_element(top, _INDEX(0)), lane])

    return nb.types.Tuple([nb.float32, nb.int64])(lanes), generate


load: Any = _load  # load(array, index): the 16 numbers from there on, which must exist
store: Any = _store  # store(floats, index, lanes)
peak: Any = _peak  # peak(lanes): the greatest, and the first lane that has it
