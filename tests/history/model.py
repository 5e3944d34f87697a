"""What a snapshot holds and how two differ, in plain Python."""

from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count
from unittest import mock

from graphbuilder_engine.storage import Location


def values(row, *without):
    """Comparable, also where one is NaN."""
    return tuple((name, repr(it)) for name, it in sorted(row.items()) if it is not None and name not in without)


def vertices(graph):
    """{(type, key): values}"""
    rows = (row for type in graph.manifest.vertex_types for row in graph.vertices(type).to_pylist())
    return {(row["type"], row["key"]): values(row, "id", "uid", "type", "key") for row in rows}


def edges(graph):
    """A Counter of (type, source, target, values)."""
    names = [(row["type"], row["key"]) for row in graph.vertices().select(["type", "key"]).to_pylist()]
    rows = (row for type in graph.manifest.edge_types for row in graph.edges(type).to_pylist())
    return Counter(
        (row["type"], names[row["src"]], names[row["dst"]], values(row, "type", "src", "dst", "partition"))
        for row in rows
    )


def content(graph):
    """All but `uid` and `partition`."""
    order = graph.vertices().select(["id", "type", "key"]).to_pylist()
    return order, vertices(graph), edges(graph), graph.manifest.statistics


def uids(graph):
    return {(row["type"], row["key"]): row["uid"] for row in graph.vertices().to_pylist()}


def differences(old, new):
    """(added, removed, changed), for the vertices and for the edges."""

    def identified(graph):
        keyed = {type for type, kind in graph.manifest.edge_types.items() if kind.keyed}
        # Without a key an edge is its values, and a null in a new column is one of them.
        columns = {type: str(kind.properties) for type, kind in graph.manifest.edge_types.items()}
        return {
            (edge[0], dict(edge[3])["key"]) if edge[0] in keyed else (edge, columns[edge[0]], number): edge
            for edge, times in edges(graph).items()
            for number in range(times)
        }

    return [
        (len(b.keys() - a.keys()), len(a.keys() - b.keys()), sum(a[it] != b[it] for it in a.keys() & b.keys()))
        for a, b in ((vertices(old), vertices(new)), (identified(old), identified(new)))
    ]


def database_rows(nodes, rels):
    """From what a database gives, without its own ids and without the mark of which load wrote a row."""
    internal = ("_ID", "_SRC", "_DST", "_snapshot")
    return [Counter((*row[:-1], values(row[-1], *internal)) for row in rows) for rows in (nodes, rels)]


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step, owner=Location, methods=("create", "create_once", "delete")):
    """From this call of the methods on, every one fails. So, as after SIGKILL, nothing is cleaned up."""
    calls = count()

    def dying(method):
        def call(*arguments, **options):
            if next(calls) >= step:
                raise Killed
            return method(*arguments, **options)

        return call

    with mock.patch.multiple(owner, **{name: dying(getattr(owner, name)) for name in methods}), suppress(Killed):
        yield
