"""The queries that delete from Neptune, as request bodies, one on each line. Each can be sent twice."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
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
            removed = ", ".join("it.`{}`".format(name.replace("`", "``")) for name in names)
            self._write(f"3-values-{part:05}", ids, ("V", step), f"MATCH (it) WHERE id(it) IN $ids REMOVE {removed}")

    def usage(self, folder: Location) -> str:
        files = f"{shlex.quote(folder.uri) if folder.is_local else 'LOCAL_COPY/delete'}/*.jsonl"
        post = "curl --fail-with-body -H 'Content-Type: application/json' --data-binary @-"
        return (
            "# first the deletes, and the load only if all of them succeed\n"
            f"cat {files} | (while IFS= read -r body; do\n"
            f'  printf %s "$body" | {post} https://NEPTUNE_ENDPOINT:8182/{self.language} || exit\n'
            "done)"
        )

    def _write(self, name: str, ids: pa.Array, gremlin: tuple[str, str], cypher: str) -> None:
        def bodies() -> Iterator[dict[str, str]]:
            for start in range(0, len(ids), _IDS_IN_A_QUERY):
                own = ids.slice(start, _IDS_IN_A_QUERY)
                if self.language == "gremlin":  # Neptune takes no bindings for it
                    yield {"gremlin": f"g.{gremlin[0]}({', '.join(_literals(own).to_pylist())}){gremlin[1]}.drop()"}
                else:
                    yield {"query": cypher, "parameters": json.dumps({"ids": own.to_pylist()})}

        write_texts(self.folder / f"{name}.jsonl", (f"{json.dumps(body)}\n" for body in bodies()))


def _literals(texts: pa.Array) -> pa.Array:
    """As Gremlin strings."""
    for raw, escaped in (("\\", "\\\\"), ("'", "\\'"), ("\n", "\\n"), ("\r", "\\r")):
        texts = pc.replace_substring(texts, raw, escaped)
    return concatenated("'", texts, "'")
