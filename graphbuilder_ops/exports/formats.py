"""The formats by name."""

import pkgutil
from importlib import metadata
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.spec.load import explain
from graphbuilder_ops.spec.model import Origin, Spec

if TYPE_CHECKING:
    from graphbuilder_ops.exports.base import Format

_OWN = {
    "csv": "tables:Csv",
    "dgl": "dgl:Dgl",
    "gexf": "xml:Gexf",
    "graphar": "graphar:GraphAr",
    "graphlab": "graphlab:GraphLab",
    "graphml": "xml:GraphMl",
    "json": "json_lines:JsonLines",
    "ladybug": "ladybug:Ladybug",
    "neo4j": "neo4j:Neo4j",
    "neptune": "neptune:Gremlin",
    "neptune-opencypher": "neptune:OpenCypher",
    "npy": "vectors:Npy",
    "ntriples": "ntriples:NTriples",
    "parquet": "tables:Parquet",
    "pyg": "pyg:Pyg",
    "vectors": "vectors:Vectors",
    "word2vec": "vectors:Word2Vec",
}
ENTRY_POINTS = "graphbuilder.exports"


def locate_format(name: str) -> str:
    """As module:class. Other packages are searched only for a name that is not ours, since that takes time."""
    if name in _OWN:
        return f"{__package__}.{_OWN[name]}"
    added = {entry.name: entry.value for entry in metadata.entry_points(group=ENTRY_POINTS)}
    if name not in added:
        raise GraphBuilderError(f"there is no export format {name!r}. {suggest(name, [*_OWN, *added])}")
    return added[name]


def choose_format(name: str, options: dict[str, Any]) -> "Format":
    try:
        return pkgutil.resolve_name(locate_format(name)).model_validate(options)
    except ValidationError as error:
        raise GraphBuilderError(explain(error, Origin(file=f"the {name} format"))) from None


def spec_exports(spec: Spec) -> list["Format"]:
    formats = []
    for index, settings in enumerate(spec.export):
        try:
            if any((other.to, other.out) == (settings.to, settings.out) for other in spec.export[:index]):
                raise GraphBuilderError(f"{settings.to} is exported twice to one place. Give one an `out`.")
            formats.append(choose_format(settings.to, settings.model_extra or {}))
        except GraphBuilderError as error:
            raise spec.error(("export", index), str(error)) from None
    return formats
