"""Keeping pandas out of a command that has no use for it.

Wherever pandas is installed, pyarrow imports it for its first array, which is a fifth of a command's start.
"""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def defer_pandas() -> None:
    """pyarrow finds no pandas until something else imports it."""
    if "pandas" not in sys.modules:
        import pyarrow as pa

        sys.meta_path.insert(0, finder := _Finder())
        pa.array([0])
        finder.hides = False


class _Finder:
    hides = True

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != "pandas":
            return None
        if self.hides:
            raise ModuleNotFoundError(name)
        sys.meta_path.remove(self)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_tell(module: ModuleType) -> None:
                execute(module)
                sys.modules["pyarrow"].array([0]).to_pandas()  # pyarrow looks again when it cannot do without

            loader.exec_module = execute_and_tell
        return spec
