"""Where records end in the middle of a text file, so that tasks can share it.

A line break ends a record unless it is in quotes, and that depends on all the text before it. So each stretch of the
file is followed from every state that it could start in, and the stretches are then chained.
"""

from dataclasses import dataclass, field

import numpy as np

from graphbuilder_engine.jit.kernel import U8, MutI64, MutU8, kernel

NEWLINE = 10
NO_QUOTE = -1
# A quote opens a value only at a field's start. Elsewhere, as in 5" disk, it is text.
FIELD_START, UNQUOTED, QUOTED = _STATES = (0, 1, 2)
_TAIL_BYTES = 1 << 12


def transitions(quote: int, separator: bytes, padded: bool) -> np.ndarray:
    """The next state, at 256 * state + byte."""
    steps = np.full((len(_STATES), 256), UNQUOTED, np.uint8)
    steps[:, list(b"\r\n" + (b" \t" if separator == b" " else separator[-1:]))] = FIELD_START
    if padded:
        steps[FIELD_START, ord(" ")] = FIELD_START
    if quote != NO_QUOTE:
        steps[QUOTED] = QUOTED
        steps[FIELD_START, quote], steps[QUOTED, quote] = QUOTED, FIELD_START  # so a doubled quote opens it again
    return steps.ravel()


@dataclass
class Stretch:
    """`states` and `ends` have an entry for each state that the stretch may start in."""

    offset: int
    lines: int = 0
    states: np.ndarray = field(default_factory=lambda: np.array(_STATES, np.uint8))
    ends: np.ndarray = field(default_factory=lambda: np.full((len(_STATES), 2), -1))
    """The offset and the number of lines just past the first record's end, or -1."""

    def follow(self, data: np.ndarray, quote: int, steps: np.ndarray) -> None:
        has_quotes = quote != NO_QUOTE and _count(data, quote) > 0
        for start, state in enumerate(self.states.tolist()):
            if self.ends[start, 0] < 0 and (has_quotes or steps[256 * state + NEWLINE] != QUOTED):
                _first_end(data, steps, state, self.offset, self.lines, self.ends[start])
        # The last bytes nearly always settle the state, whatever came before them.
        _advance(data[-_TAIL_BYTES:], steps, after_tail := np.array(_STATES, np.uint8))
        if has_quotes and after_tail.min() != after_tail.max():
            _advance(data, steps, self.states)
        else:
            self.states = after_tail[self.states]
        self.offset, self.lines = self.offset + len(data), self.lines + _count(data, NEWLINE)


@kernel
def _count(data: U8, byte: int) -> int:
    total, wanted = 0, np.uint8(byte)
    for start in range(0, len(data), 128):
        run, found = data[start : start + 128], np.uint8(0)  # a count of one byte lets the loop take many bytes at once
        for index in range(len(run)):
            found = np.uint8(found + np.uint8(run[index] == wanted))
        total += found  # type: ignore[assignment]
    return total


@kernel
def _first_end(data: U8, steps: U8, state: int, offset: int, lines: int, end: MutI64) -> None:
    for index in range(len(data)):
        state = steps[256 * state + data[index]]
        lines += data[index] == NEWLINE
        if data[index] == NEWLINE and state != QUOTED:
            end[0], end[1] = offset + index + 1, lines
            return


@kernel
def _advance(data: U8, steps: U8, states: MutU8) -> None:
    first, second, third = states[0], states[1], states[2]
    for byte in data:
        first, second, third = steps[256 * first + byte], steps[256 * second + byte], steps[256 * third + byte]
    states[0], states[1], states[2] = first, second, third
