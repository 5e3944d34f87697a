"""Strong components by one depth-first search, with Pearce's single number for each vertex."""

import numpy as np

from graphbuilder_engine.jit.kernel import I32, MutI32, MutU8, kernel
from graphbuilder_engine.jit.words import prefetch


def strong_components(offsets: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For edges grouped by source, each vertex's component, as a number from 1 to the number of vertices."""
    count = len(offsets) - 1
    numbers, stacks, cursors = (np.zeros(count, np.int32) for _ in range(3))
    _search(offsets, targets, numbers, stacks, cursors, np.zeros(count, np.uint8))
    return numbers


@kernel
def _search(offsets: I32, targets: I32, numbers: MutI32, stacks: MutI32, cursors: MutI32, lowered: MutU8) -> None:
    """An open vertex has the least number that it reaches, counted up from 1. Components are counted down.

    The path grows from the start of `stacks`, and the vertices that wait for their component's root from its end.
    """
    count = len(numbers)
    opened, component, waiting = 0, count, count
    for first in range(count):
        if numbers[first]:
            continue
        stacks[0], depth = first, 0
        while depth >= 0:
            own = stacks[depth]
            if numbers[own] == 0:
                opened += 1
                numbers[own], cursors[depth], lowered[depth] = opened, offsets[own], 0
            edge, end = int(cursors[depth]), offsets[own + 1]
            while edge < end and numbers[targets[edge]]:
                prefetch(numbers, targets[min(edge + 8, len(targets) - 1)])
                if numbers[targets[edge]] < numbers[own]:
                    numbers[own], lowered[depth] = numbers[targets[edge]], 1
                edge += 1
            if edge < end:  # it is looked at again on the way back
                cursors[depth], stacks[depth + 1] = edge, targets[edge]
                depth += 1
                continue
            if lowered[depth]:
                waiting -= 1
                stacks[waiting] = own
            else:
                while waiting < count and numbers[stacks[waiting]] >= numbers[own]:
                    numbers[stacks[waiting]] = component
                    waiting, opened = waiting + 1, opened - 1
                numbers[own] = component
                component, opened = component - 1, opened - 1
            depth -= 1
