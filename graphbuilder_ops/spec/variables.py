"""`${NAME}` in a spec's paths, filled in from the environment as the spec is loaded.

What is filled in reaches workers and manifests, so only settings that name a place take variables.
"""

import os
import re
from typing import Any

from graphbuilder_ops.spec.base import KeyPath, Mistake
from graphbuilder_ops.spec.origins import SECRET_OPTION

_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
_CREDENTIALS = re.compile(rf"{SECRET_OPTION}|^(\w+://)?[^/]*:[^/]*@")
_PLACES = [
    ("out",),
    ("defaults", "folder"),
    *(("sources", "*", name) for name in ("path", "folder", "wait_for", "database")),
    ("export", "out"),
    ("load", "into"),
]


def fill_variables(data: dict[str, Any]) -> None:
    """In a spec that is not checked yet."""
    for place in _PLACES:
        _filled(data, place, ())


def _filled(value: Any, rest: tuple[str, ...], path: KeyPath) -> Any:
    if isinstance(value, list):
        return [_filled(item, rest, (*path, index)) for index, item in enumerate(value)]
    if isinstance(value, dict) and rest:
        for name in [name for name in value if rest[0] in ("*", name)]:
            value[name] = _filled(value[name], rest[1:], (*path, name))
    if isinstance(value, str) and not rest:
        return _VARIABLE.sub(lambda found: _value_of(found[1], path), value)
    return value


def _value_of(name: str, path: KeyPath) -> str:
    if not name.isidentifier():
        raise Mistake(path, f"${{{name}}} is not a variable. Write it like ${{DATA}}, without a default.")
    if not (value := os.environ.get(name)):
        raise Mistake(path, f"the environment variable {name} is not set, or is empty. Set it, or write the path out.")
    if _VARIABLE.search(value):
        raise Mistake(path, f"the environment variable {name} names another variable. Give it the whole path.")
    # A folder may well be called key=7.
    if _CREDENTIALS.search(value) and (re.search(r"[?;@ ]", value) or "database" in path):
        raise Mistake(path, f"{name} holds credentials, which the graph's manifest would keep. Use `connection`.")
    return value
