"""A program's values inside kernels. Each is a number or a tuple of numbers, and lies as a row of a flat array."""

from typing import Any

import numba as nb
from numba.core.errors import TypingError

from graphbuilder_engine.jit.kernel import helper
from graphbuilder_engine.jit.words import primitive


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of a row, for the arguments (array, row, a value)."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, context.get_value_type(signature.args[2]).as_pointer()), [arguments[1]])


def _lanes(kind: Any) -> list[Any]:
    return list(kind) if isinstance(kind, nb.types.BaseTuple) else [kind]


@primitive
def load(_context: Any, array: Any, _row: Any, zero: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments))

    zero = nb.types.unliteral(zero)
    return zero(array, nb.int64, zero), generate


@primitive
def store(_context: Any, array: Any, _row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments))

    return nb.void(array, nb.int64, value), generate


@primitive
def like(_context: Any, zero: Any, value: Any) -> Any:
    """The value in the type of `zero`. It never cuts a fraction off."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[1], signature.args[1], signature.return_type)

    zero, value = nb.types.unliteral(zero), nb.types.unliteral(value)
    whole = nb.types.Integer, nb.types.Boolean
    allowed = whole if _lanes(zero)[0] == nb.int64 else (*whole, nb.types.Float)
    same_shape = (_lanes(zero) == [zero], len(_lanes(zero))) == (_lanes(value) == [value], len(_lanes(value)))
    if not (same_shape and all(isinstance(lane, allowed) for lane in _lanes(value))):
        raise TypingError(f"<scatter, gather and combine must give {zero}, as `zero` is, but one gives {value}.>")
    return zero(zero, value), generate


@primitive
def verdict(_context: Any, value: Any) -> Any:
    if not isinstance(value, nb.types.Boolean):
        raise TypingError(f"<start must return True or False on every path, and so must apply, but one gives {value}.>")
    return nb.boolean(nb.boolean), lambda _context, _builder, _signature, arguments: arguments[0]


@primitive
def add(_context: Any, one: Any, _other: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        plus = builder.add if _lanes(one)[0] == nb.int64 else builder.fadd
        if _lanes(one) == [one]:
            return plus(*arguments)
        lanes = [plus(*(builder.extract_value(value, lane) for value in arguments)) for lane in range(len(one))]
        return context.make_tuple(builder, one, lanes)

    return one(one, one), generate


@helper
def least(one: Any, other: Any) -> Any:
    """Numba's own `min` takes no tuples."""
    return other if other < one else one


@helper
def greatest(one: Any, other: Any) -> Any:
    return other if other > one else one
