"""A program's kernels: the loops, compiled together with its functions."""

import functools
import hashlib
import inspect
import pickle
import re
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import cloudpickle
import numba as nb
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.jit import values
from graphbuilder_engine.jit.kernel import kernel
from graphbuilder_ops.analytics.programs import loops
from graphbuilder_ops.analytics.programs.program import FUNCTIONS, Program

_INNER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_copies: dict[str, dict[str, Any]] = {}  # by digest, so that a process compiles a program once


class Compiled:
    """It travels to workers with the program's code, and each process compiles a loop when it first runs."""

    def __init__(self, program: Program) -> None:
        self.program = program
        functions = [inspect.unwrap(getattr(program, name)) for name in FUNCTIONS]
        self._functions = dict(zip(FUNCTIONS, functions, strict=True))
        self._modules = {
            sys.modules.get(function.__module__) for function in functions if inspect.isfunction(function)
        } - {None}
        self._is_ours = all(
            function.__module__.startswith("graphbuilder_ops.")
            for function in functions
            if inspect.isfunction(function)
        )
        parts = [repr([program.vertex_type, program.step_type, program.zero, program.every_step])]
        parts += _described(functions, set())
        if self._is_ours:
            parts += [Path(str(module.__file__)).read_text(encoding="utf-8") for module in (loops, values)]
        self.digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()[:24]
        self._loops = _copies.setdefault(self.digest, self._copy_loops())

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self._pickled,)

    @functools.cached_property
    def _pickled(self) -> bytes:
        """A user's module may not be installed on the workers."""
        registered = cloudpickle.list_registry_pickle_by_value()
        own = [module for module in self._modules if module and not self._is_ours and module.__name__ not in registered]
        try:
            for module in own:
                cloudpickle.register_pickle_by_value(module)
            return cloudpickle.dumps(self.program)
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)

    def run(self, loop: Callable[..., None], *arguments: Any) -> None:
        """Run this program's copy of one of the `loops`. Rows of values go in flat."""
        try:
            self._loops[loop.__name__](
                *(argument.reshape(-1) if hasattr(argument, "reshape") else argument for argument in arguments)
            )
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise GraphBuilderError(f"Numba cannot compile the program: {_reason(error)}") from None
        except KeyError as error:  # Numba's word for an unknown field
            fields = [name for kind in (self.program.vertex_type, self.program.step_type) for name in kind.names or ()]
            name = str(error.args[0])
            raise GraphBuilderError(f"No vertex or step has the field {name!r}. {suggest(name, fields)}") from error
        except Exception as error:
            if self._is_ours or isinstance(error, MemoryError):
                raise
            raise GraphBuilderError(f"The program failed: {type(error).__name__}: {error}") from error

    def _copy_loops(self) -> dict[str, Any]:
        program, zero = self.program, self.program.zeros(1)[0]
        item = nb.from_dtype(zero.dtype)
        arrays = {
            loops.Vertices: nb.from_dtype(program.vertex_type)[::1],
            loops.Step: nb.from_dtype(program.step_type)[::1],
            loops.Values: nb.types.Array(item, 1, "C", readonly=True),
            loops.MutValues: item[::1],
        }
        jit = nb.njit(boundscheck=not self._is_ours, **_INNER)
        ready: dict[Any, Any] = {sum: values.add, min: values.least, max: values.greatest}
        names = vars(loops) | {name: ready.get(function) or jit(function) for name, function in self._functions.items()}
        names["ZERO"] = tuple(zero.tolist()) if isinstance(program.zero, tuple) else zero.item()
        names |= {"WIDTH": len(zero), "EVERY_STEP": program.every_step}
        for name, loop in vars(loops).items():
            if inspect.isfunction(loop) and loop.__module__ == loops.__name__:
                copy = types.FunctionType(loop.__code__, names)
                copy.__qualname__ = f"{name}_{self.digest}"  # Numba's cache tells functions apart by this alone
                hints = loop.__annotations__.items()
                copy.__annotations__ = {
                    key: Annotated[Any, arrays[hint]] if hint in arrays else hint for key, hint in hints
                }
                # A user's functions may depend on what no digest sees, so they are never cached.
                names[name] = nb.njit(**_INNER)(copy) if name.startswith("_") else kernel(copy, cache=self._is_ours)
        return names


@functools.lru_cache(maxsize=16)
def _received(pickled: bytes) -> Compiled:
    return Compiled(pickle.loads(pickled))


def _described(things: Any, seen: set[object]) -> Iterator[str]:
    """The code of functions, and all that they refer to."""
    for thing in things:
        thing = getattr(thing, "py_func", thing)
        if inspect.iscode(thing):
            yield repr((thing.co_code, thing.co_names))
            yield from _described(thing.co_consts, seen)
        elif isinstance(thing, tuple):
            yield repr(type(thing)) + repr(list(_described(thing, seen)))
        elif isinstance(thing, np.ndarray):
            yield repr((thing.dtype, thing.shape, hashlib.sha256(thing.tobytes()).hexdigest()))
        elif not inspect.isfunction(thing):
            yield repr(thing)
        elif id(thing) not in seen:
            seen.add(id(thing))
            used = _names(thing.__code__)
            found = [thing.__globals__[name] for name in used if name in thing.__globals__]
            found += [cell.cell_contents for cell in thing.__closure__ or ()]
            for referred in found:  # it grows, to follow package.module.name
                if inspect.ismodule(referred) and (id(thing), id(referred)) not in seen:
                    seen.add((id(thing), id(referred)))
                    found += [vars(referred)[name] for name in used if name in vars(referred)]
            yield from _described([thing.__code__, thing.__defaults__, *found], seen)


def _names(code: types.CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for constant in code.co_consts if inspect.iscode(constant) for name in _names(constant)),
    ]


def _reason(error: Exception) -> str:
    """Numba's message without its colours, and without the frames of our loops."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    if ours := re.search(r"<(\w+.* must .*\.)>", text):  # from `values`
        return ours[1]
    lines = [line.strip() for line in text.split("During:")[0].splitlines()]
    return "\n".join(line for line in lines if line and not line.startswith("Failed in nopython"))
