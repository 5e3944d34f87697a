"""What a user writes: a few functions that Numba can compile, and what they keep."""

import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.analytics.programs.settings import Direction

FUNCTIONS = {
    "start": ("vertex", "step"),
    "scatter": ("vertex",),
    "gather": ("value", "weight"),
    "apply": ("vertex", "total", "step"),
    "combine": ("one", "other"),
}
_WHOLE_INPUTS = {"id": int, "uid": int, "source": bool}
_TYPES = {bool: np.bool_, int: np.int64, float: np.float64}


@dataclass(frozen=True, kw_only=True, eq=False)
class Program:
    """A vertex shows its neighbours a value. One that is active wakes them, and they gather and apply in the next step.

    `vertex` has the fields of `state` and `reads`. `step` has `number`, `vertices`, the `parameters` and the `sums`.
    """

    state: Mapping[str, type]
    """What a vertex keeps, by name: float, int or bool, at first zero. These are the result's columns."""
    start: Callable[..., bool]
    """start(vertex, step): set the state, and say whether the vertex is active."""
    scatter: Callable[..., Any]
    """scatter(vertex): the value that the vertex shows, from the start and whenever it is active."""
    gather: Callable[..., Any]
    """gather(value, weight): what an edge makes of the value at its other end."""
    apply: Callable[..., bool]
    """apply(vertex, total, step): take the combination over all the vertex's edges, and say whether it is active."""
    combine: Callable[..., Any] = sum
    """sum, min, max, or a function of two values that is associative and commutative."""
    zero: Any = 0.0
    """The total of no edges. It gives the type of all values: a float, an int, or a tuple of either."""
    reads: Sequence[str] = ()
    """More fields: id, uid, source, in_weight, out_weight, or a numeric vertex property (NaN where there is none)."""
    parameters: Mapping[str, float] = field(default_factory=dict)
    sums: Sequence[str] = ()
    """Vertices add to `step.NAME`, and see the total of the step before as `step.last_NAME`."""
    until: Callable[[dict[str, float]], bool] | None = None
    """Plain Python: whether to stop, given a step's sums. A program also stops when no vertex is active."""
    direction: Direction = "forward"
    """Values go from an edge's source to its target, the other way, or both."""
    every_step: bool = False
    """Every vertex applies and scatters in every step."""
    newest: bool = False
    """`combine` picks the better of two values, and a vertex just keeps and shows the best that it has met. Values may
    then run through a whole partition within one step."""

    def __post_init__(self) -> None:
        for name, arguments in FUNCTIONS.items():
            function = inspect.unwrap(getattr(self, name))
            if not (name == "combine" and function in (sum, min, max)) and not (
                inspect.isfunction(function) and function.__code__.co_argcount == len(arguments)
            ):
                raise GraphBuilderError(f"A program's {name} takes ({', '.join(arguments)}). Give such a function.")
        if isinstance(self.reads, str) or isinstance(self.sums, str):
            raise GraphBuilderError("A program's `reads` and `sums` are lists of names.")
        if not self.state or not all(kind in _TYPES for kind in self.state.values()):
            raise GraphBuilderError(f"The program's state is {self.state}. Give a name float, int or bool as its type.")
        _require_names([*self.state, *self.reads], "state and reads")
        _require_names(self._step_fields(), "parameters and sums, with `number` and `vertices`,")
        if taken := {"id", "uid", "type", "key"} & set(self.state):
            raise GraphBuilderError(f"Every result has a column {min(taken)!r}. Give that state another name.")
        if not self._lanes() or not all(isinstance(lane, numbers.Real) for lane in self._lanes()):
            raise GraphBuilderError(f"The program's zero is {self.zero!r}. Give a number or a tuple of numbers.")
        if self.direction not in get_args(Direction):
            raise GraphBuilderError(
                f"There is no direction {self.direction!r}. {suggest(self.direction, get_args(Direction))}"
            )
        if self.newest and (self.every_step or self.combine is sum):
            raise GraphBuilderError("`newest` needs a `combine` that picks one value, like min, and no `every_step`.")
        if self.combine is min and self.zero == 0:
            raise GraphBuilderError("With combine=min, set `zero` to what no value exceeds, such as math.inf.")

    @property
    def vertex_type(self) -> np.dtype:
        kinds = {**self.state, **{name: _WHOLE_INPUTS.get(name, float) for name in self.reads}}
        return np.dtype([(name, _TYPES[kind]) for name, kind in kinds.items()], align=True)

    @property
    def step_type(self) -> np.dtype:
        number, vertices, *others = self._step_fields()
        return np.dtype([(number, np.int64), (vertices, np.int64), *((name, np.float64) for name in others)])

    def zeros(self, count: int) -> np.ndarray:
        """A row of `zero` for each of `count` vertices."""
        whole = all(isinstance(lane, numbers.Integral) for lane in self._lanes())
        return np.full((count, len(self._lanes())), self._lanes(), np.int64 if whole else np.float64)

    def _lanes(self) -> tuple[Any, ...]:
        return self.zero if isinstance(self.zero, tuple) else (self.zero,)

    def _step_fields(self) -> list[str]:
        return ["number", "vertices", *self.parameters, *self.sums, *(f"last_{name}" for name in self.sums)]


def _require_names(names: list[str], what: str) -> None:
    if len(set(names)) < len(names) or not all(isinstance(name, str) and name for name in names):
        raise GraphBuilderError(f"The program's {what} are {names}. Give each a name of its own.")
