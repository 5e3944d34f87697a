"""The kernels that are the same for every program."""

from graphbuilder_engine.jit.kernel import F64, I32, U8, MutF64, MutI32, MutU8, kernel
from graphbuilder_engine.jit.words import prefetch


@kernel
def group(ends: I32, others: I32, weights: F64, offsets: MutI32, grouped: MutI32, moved: MutF64) -> None:
    """A counting sort by `ends`. `offsets` is zeros, and one longer than it ends up."""
    last = len(ends) - 1
    for edge in range(len(ends)):
        prefetch(offsets, ends[min(edge + 32, last)])
        offsets[ends[edge] + 2] += 1
    for row in range(2, len(offsets)):
        offsets[row] += offsets[row - 1]
    for edge in range(len(ends)):
        prefetch(offsets, ends[min(edge + 32, last)])
        prefetch(grouped, offsets[ends[min(edge + 16, last)] + 1])
        place = offsets[ends[edge] + 1]
        offsets[ends[edge] + 1], grouped[place] = place + 1, others[edge]
        if len(weights):
            moved[place] = weights[edge]


@kernel
def wake(offsets: I32, targets: I32, active: U8, marks: MutU8) -> None:
    """Mark the targets of the active sources."""
    for source in range(len(active)):
        if active[source]:
            for edge in range(offsets[source], offsets[source + 1]):
                marks[targets[edge]] = 1
