"""Neptune's deletes and changes of labels, as request bodies, one on each line. Each can be sent twice."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.values import concatenated, write_texts

Language = Literal["gremlin", "opencypher"]
_IDS_IN_A_QUERY = 200
_DETACH = "MATCH (it) WHERE id(it) IN $ids DETACH DELETE it"


@dataclass(frozen=True)
class Deletes:
    folder: Location
    language: Language

    def edges(self, part: int, ids: pa.Array) -> None:
        self._write(f"1-edges-{part:05}", ids, ("E", ""), "MATCH ()-[it]->() WHERE id(it) IN $ids DELETE it")

    def vertices(self, part: int, ids: pa.Array) -> None:
        self._write(f"2-vertices-{part:05}", ids, ("V", ""), _DETACH)

    def erased(self, ids: pa.Array) -> None:
        """Their edges are unknown by now, and go with them."""
        self._write("2-vertices-erased", ids, ("V", ""), _DETACH)

    def values(self, part: int, ids: pa.Array, names: list[str]) -> None:
        if names:  # Gremlin would take none to mean all
            step = f".properties({', '.join(_literals(pa.array(names)).to_pylist())})"
            removed = ", ".join(f"it.{_name(name)}" for name in names)
            self._write(f"3-values-{part:05}", ids, ("V", step), f"MATCH (it) WHERE id(it) IN $ids REMOVE {removed}")

    def _write(self, name: str, ids: pa.Array, gremlin: tuple[str, str], cypher: str) -> None:
        def traversal(own: pa.Array) -> dict[str, str]:  # Neptune takes no bindings for it
            return {"gremlin": f"g.{gremlin[0]}({', '.join(_literals(own).to_pylist())}){gremlin[1]}.drop()"}

        body = traversal if self.language == "gremlin" else partial(_cypher_body, cypher)
        _write_bodies(self.folder / f"{name}.jsonl", ids, body)


def write_relabelling(file: Location, ids: pa.Array, added: set[str], removed: set[str]) -> None:
    """Always in openCypher, since Gremlin cannot change a label. In Neptune both languages see one graph."""
    changes = [
        f"{verb} it{''.join(f':{_name(label)}' for label in sorted(labels))}"
        for verb, labels in (("SET", added), ("REMOVE", removed))
        if labels
    ]
    _write_bodies(file, ids, partial(_cypher_body, f"MATCH (it) WHERE id(it) IN $ids {' '.join(changes)}"))


def _write_bodies(file: Location, ids: pa.Array, body: Callable[[pa.Array], dict[str, str]]) -> None:
    batches = (ids.slice(start, _IDS_IN_A_QUERY) for start in range(0, len(ids), _IDS_IN_A_QUERY))
    write_texts(file, (f"{json.dumps(body(own))}\n" for own in batches))


def _cypher_body(cypher: str, ids: pa.Array) -> dict[str, str]:
    return {"query": cypher, "parameters": json.dumps({"ids": ids.to_pylist()})}


def _name(name: str) -> str:
    return "`{}`".format(name.replace("`", "``"))


def _literals(texts: pa.Array) -> pa.Array:
    """As Gremlin strings."""
    for raw, escaped in (("\\", "\\\\"), ("'", "\\'"), ("\n", "\\n"), ("\r", "\\r")):
        texts = pc.replace_substring(texts, raw, escaped)
    return concatenated("'", texts, "'")
