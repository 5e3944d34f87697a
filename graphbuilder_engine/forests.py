"""Union-find over numbers from 0. A forest is each number's parent, which is never greater than its child."""

from graphbuilder_engine.jit.kernel import I32, MutI32, kernel
from graphbuilder_engine.jit.words import prefetch

_AHEAD = 32


@kernel
def unite(src: I32, dst: I32, parents: MutI32) -> None:
    """Rem's algorithm: two paths are spliced as they are walked, and the walk ends where they meet."""
    last = len(src) - 1
    for link in range(len(src)):
        prefetch(parents, src[min(link + _AHEAD, last)])
        prefetch(parents, dst[min(link + _AHEAD, last)])
        one, other = src[link], dst[link]
        while parents[one] != parents[other]:
            if parents[one] < parents[other]:
                one, other = other, one
            above = parents[one]
            parents[one] = parents[other]
            one = above


@kernel
def flatten(parents: MutI32) -> None:
    """Give each number its root as its parent. That is the least in its tree."""
    for number in range(len(parents)):
        parents[number] = parents[parents[number]]
