"""Numba kernels: typed by their annotations, free of the GIL, compiled on first use and cached for this user."""

import functools
import hashlib
import inspect
import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar, get_args

import numba as nb
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


def _reads(item: Any) -> Any:
    return nb.types.Array(item, 1, "C", readonly=True)


# Contiguous arrays that a kernel only reads, as Arrow gives them.
U8 = Annotated[NDArray[np.uint8], _reads(nb.uint8)]
I16 = Annotated[NDArray[np.int16], _reads(nb.int16)]
I32 = Annotated[NDArray[np.int32], _reads(nb.int32)]
I64 = Annotated[NDArray[np.int64], _reads(nb.int64)]
U64 = Annotated[NDArray[np.uint64], _reads(nb.uint64)]
F32 = Annotated[NDArray[np.float32], _reads(nb.float32)]
F64 = Annotated[NDArray[np.float64], _reads(nb.float64)]
# Arrays that it writes.
MutU8 = Annotated[NDArray[np.uint8], nb.uint8[::1]]
MutI16 = Annotated[NDArray[np.int16], nb.int16[::1]]
MutI32 = Annotated[NDArray[np.int32], nb.int32[::1]]
MutI64 = Annotated[NDArray[np.int64], nb.int64[::1]]
MutU64 = Annotated[NDArray[np.uint64], nb.uint64[::1]]
MutF32 = Annotated[NDArray[np.float32], nb.float32[::1]]
MutF64 = Annotated[NDArray[np.float64], nb.float64[::1]]
Word = Annotated[Any, nb.uint64]

_SCALARS = {int: nb.int64, float: nb.float64, bool: nb.boolean}
_compiling = threading.Lock()

# For what kernels call. Keep it in their own file: the cache sees changes to that file only.
helper: Callable[[Callable[..., Any]], Callable[..., Any]] = nb.njit(nogil=True, inline="always", error_model="numpy")
# Like `helper`, but left to LLVM to inline, which compiles much faster. It cannot allocate.
routine: Callable[[Callable[..., Any]], Callable[..., Any]] = nb.njit(nogil=True, error_model="numpy", _nrt=False)


def kernel(function: Callable[Parameters, Returned], cache: bool = True) -> Callable[Parameters, Returned]:
    @functools.cache
    def compiled() -> Any:
        hints = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
        signature = tuple(_SCALARS.get(hint) or get_args(hint)[1] for hint in hints)
        dispatcher = nb.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
        if cache:
            function.__qualname__ += f"_{_package_digest()}"
            dispatcher._cache = _Cache(function)
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher

    ready = None

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        nonlocal ready
        if ready is None:
            with _compiling:
                ready = compiled()
        return ready(*args, **kwargs)

    return call


class _Cache(FunctionCache):
    """Numba's, in our own folder. It loads a kernel without the whole compiler, which would be a third of a start."""

    def __init__(self, function: Callable[..., Any]) -> None:
        users_folder = nb.config.CACHE_DIR
        nb.config.CACHE_DIR = users_folder or _cache_folder()
        try:
            super().__init__(function)
        finally:
            nb.config.CACHE_DIR = users_folder

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


@functools.cache
def _package_digest() -> str:
    """Numba's cache watches only a kernel's own file, so the intrinsics' code goes into the kernel's name."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()[:8]


@functools.cache
def _cache_folder() -> str:
    """The cache holds code that will be run, so it is never in a folder that others can write."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graphbuilder"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return str(folder)
    except (OSError, RuntimeError):  # containers often have no writable home
        pass
    return tempfile.mkdtemp(prefix="graphbuilder-kernels-")
