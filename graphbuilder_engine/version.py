"""Digests of code, so that a worker runs the driver's, and that edited code never reuses the output of older code."""

import functools
import hashlib
import importlib.util
import json
import re
from pathlib import Path
from typing import Any

RELEASE = "0.1.0"
_PACKAGES = ("graphbuilder_engine", "linalg_ops", "graphbuilder_ops")
_SHAPES_NO_OUTPUT = (
    *(f"graphbuilder_engine.{name}" for name in ("choose", "spark", "embedded", "errors")),
    *(f"graphbuilder_ops.{name}" for name in ("registry", "reports", "spec.scheduling", "spec.loading", "spec.tasks")),
)
_IMPORT = re.compile(rb"^ *(?:from ([\w.]+) import (\([^)]*|.*)|import ([\w.]+))", re.MULTILINE)
# A text in triple quotes that starts its line is a docstring. Any other is matched only to be passed over.
_PROSE = re.compile(rb'\n *(?:"""[^"]*(?:"(?!"")[^"]*)*"""(?=\n)|#.*|(?=\n))|("""[^"]*(?:"(?!"")[^"]*)*""")')


@functools.cache
def code_version() -> str:
    """The release and a digest of all the source."""
    digest, root = hashlib.sha256(), Path(__file__).parent.parent
    for package in _PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return f"{RELEASE}+{digest.hexdigest()[:12]}"


@functools.cache
def code_digest(*modules: str) -> str:
    """Of these modules or packages and what they import of ours, without docstrings and comments.

    A module of another package stands for that whole package.
    """
    roots = [name if name.startswith(_PACKAGES) else name.partition(".")[0] for name in modules]
    waiting, found = [file for name in roots for file in _files(name, with_children=True)], {}
    while waiting:
        if (file := waiting.pop()) not in found:
            found[file], imported = _read_code(file)
            ours = (name for name in imported if name.startswith(_PACKAGES) and not name.startswith(_SHAPES_NO_OUTPUT))
            waiting += [own for name in ours for own in _files(name)]
    return digest(sorted(found.values()))


@functools.cache
def _files(module: str, with_children: bool = False) -> list[Path]:
    """None if the name is no module. Nothing is imported."""
    top, *inner = module.split(".")
    if not ((spec := importlib.util.find_spec(top)) and spec.origin):
        return []
    path = Path(spec.origin).parent.joinpath(*inner) if spec.submodule_search_locations else Path(spec.origin)
    if with_children and path.is_dir():
        return [*path.rglob("*.py"), *path.rglob("*.json")]
    return [file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()]


@functools.cache
def _read_code(file: Path) -> tuple[str, list[str]]:
    """The file's digest, and the names that it imports."""
    code, names = b"".join(filter(None, _PROSE.split(b"\n" + file.read_bytes()))), []
    for package, members, module in _IMPORT.findall(code):
        names += [package or module, *(package + b"." + member for member in re.findall(rb"\b[a-z]\w*", members))]
    return hashlib.sha256(code).hexdigest(), [name.decode() for name in names]


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:24]
