"""What your own extractor yields. docs/documents.md has examples."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Vertex:
    """A vertex is its type and its key. A key that is a whole number becomes its digits."""

    __slots__ = ("key", "properties", "type")

    def __init__(self, type: str, key: Any, /, **properties: Any) -> None:
        self.type, self.key, self.properties = type, key, properties


class Edge:
    """Its ends need not be yielded as well."""

    __slots__ = ("properties", "source", "target", "type", "weight")

    def __init__(self, type: str, source: Vertex, target: Vertex, /, weight: Any = 1.0, **properties: Any) -> None:
        if not (isinstance(source, Vertex) and isinstance(target, Vertex)):
            raise TypeError("each end of an Edge is a Vertex(type, key)")
        self.type, self.source, self.target, self.weight, self.properties = type, source, target, weight, properties


def vectorized(function: Function) -> Function:
    """The function takes a pyarrow Table of records. Keys are arrays; so may weights and properties be."""
    function.vectorized = True  # type: ignore[attr-defined]
    return function
