"""Operations on bytes and 64-bit words that Numba has no syntax for. Only kernels can call them."""

from collections.abc import Callable
from typing import Any

import numba as nb
from llvmlite import ir
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

STRIDE = 32
"""The bytes that `copy_stride` and `before_stop` take at once."""
_BYTES = ir.VectorType(ir.IntType(8), STRIDE)

primitive: Callable[[Callable[..., Any]], Any] = intrinsic(prefer_literal=False)
trailing_zeros: Any = numbers.trailing_zeros


def address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any, position: int = 0) -> Any:
    """A pointer to `kind` at array[index], where the array is the argument at `position` and the index the next."""
    data = context.make_array(signature.args[position])(context, builder, arguments[position]).data
    return builder.bitcast(builder.gep(data, [arguments[position + 1]]), kind.as_pointer())


@primitive
def prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Start to load an element that a later turn of the loop will need."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte, word = address(context, builder, signature, arguments, ir.IntType(8)), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [byte.type, word, word, word])
        call = builder.module.declare_intrinsic("llvm.prefetch", [byte.type], shape)
        builder.call(call, [byte, word(0), word(3), word(1)])

    return nb.void(array, index), generate


@primitive
def load_word(_context: Any, data: Any, index: Any) -> Any:
    """The eight bytes from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, signature, arguments, ir.IntType(64)), align=1)

    return nb.uint64(data, nb.int64), generate


@primitive
def copy_stride(_context: Any, source: Any, start: Any, target: Any, to: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        block = builder.load(address(context, builder, signature, arguments, _BYTES), align=1)
        builder.store(block, address(context, builder, signature, arguments, _BYTES, 2), align=1)

    return nb.void(source, nb.int64, target, nb.int64), generate


@primitive
def before_stop(_context: Any, data: Any, at: Any, stops: Any) -> Any:
    """How many of the next STRIDE bytes come before the first that is one of `stops`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = builder.load(address(context, builder, signature, arguments, _BYTES), align=1)
        lanes, bits = ir.Constant(ir.VectorType(ir.IntType(32), STRIDE), None), ir.IntType(STRIDE)
        found, blank = bits(0), ir.Constant(block.type, None)
        for index in range(len(signature.args[2])):
            stop = builder.trunc(builder.extract_value(arguments[2], index), ir.IntType(8))
            spread = builder.shuffle_vector(builder.insert_element(blank, stop, ir.IntType(32)(0)), blank, lanes)
            found = builder.or_(found, builder.bitcast(builder.icmp_unsigned("==", block, spread), bits))
        return builder.zext(builder.cttz(found, ir.IntType(1)(0)), ir.IntType(64))

    return nb.int64(data, nb.int64, stops), generate


@primitive
def folded_product(_context: Any, left: Any, right: Any) -> Any:
    """The two halves of the 128-bit product, XORed."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        product = builder.mul(builder.zext(arguments[0], wide), builder.zext(arguments[1], wide))
        return builder.xor(builder.trunc(product, word), builder.trunc(builder.lshr(product, wide(64)), word))

    return nb.uint64(nb.uint64, nb.uint64), generate
