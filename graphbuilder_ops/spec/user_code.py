"""Users' functions, named in the spec as package.module:function or file.py:function."""

import importlib
import sys
import traceback
import types
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location, resolve, unique_name


@dataclass(frozen=True)
class UserFunction:
    """A file beside the spec travels to workers as text. A package must be installed on them."""

    name: str
    module: str
    attribute: str
    source: bytes | None

    @classmethod
    def find(cls, name: str, folder: str) -> "UserFunction":
        module, _, attribute = name.rpartition(":" if ":" in name else ".")
        path = module if module.endswith(".py") else f"{module.replace('.', '/')}.py"
        file = Location(resolve(path, folder))
        if module.endswith(".py") and not file.exists():
            raise GraphBuilderError(f"there is no file {file}. Its path starts at the spec's folder.")
        found = cls(name, file.uri, attribute, file.read()) if file.exists() else cls(name, module, attribute, None)
        _ = found.function
        return found

    @cached_property
    def function(self) -> Callable[..., Any]:
        try:
            if self.source is None:
                module = importlib.import_module(self.module)
            else:
                module = types.ModuleType(f"graphbuilder_user_{unique_name()}")
                sys.modules[module.__name__] = module  # dataclasses look their module up
                exec(compile(self.source, self.module, "exec"), module.__dict__)
        except Exception as error:
            raise GraphBuilderError(f"{self.name} cannot be imported: {summary(error)}") from error
        if not callable(function := getattr(module, self.attribute, None)):
            public = [name for name, value in vars(module).items() if callable(value) and not name.startswith("_")]
            raise GraphBuilderError(
                f"{self.module} has no function {self.attribute!r}. {suggest(self.attribute, public)}"
            )
        return function

    def __call__(self, *arguments: Any) -> Any:
        function = self.function
        try:
            return function(*arguments)
        except Exception as error:
            raise GraphBuilderError(f"{self.name} failed: {summary(error)}") from error

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "function"}


def summary(error: Exception, outside: str = __file__) -> str:
    """With the first place in its traceback that is not in the file `outside`."""
    trace = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in trace if frame.filename != outside and "importlib" not in frame.filename]
    place = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
