"""Analyses, source formats, extractors and export formats by name: ours, and those that packages add.

Each is imported only when it is used, so that a spec is checked without loading Numba or SciPy.
"""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError, suggest


@dataclass(frozen=True)
class Registry:
    what: str
    entry_points: str
    """The group in which a package adds one."""
    own: Mapping[str, str]
    """module:name, from `graphbuilder_ops` on."""

    def names(self) -> list[str]:
        return list({**self.own, **self._added()})

    def __contains__(self, name: str) -> bool:
        """Other packages are searched only for a name that is not ours, since that takes time."""
        return name in self.own or name in self._added()

    def locate(self, name: str) -> str:
        """As module:name."""
        if name not in self:
            raise GraphBuilderError(f"there is no {self.what} {name!r}. {suggest(name, self.names())}")
        return f"{__package__}.{self.own[name]}" if name in self.own else self._added()[name]

    def load(self, name: str) -> Any:
        place = self.locate(name)
        try:
            return pkgutil.resolve_name(place)
        except Exception as error:
            if name in self.own:
                raise
            raise GraphBuilderError(
                f"the {self.what} {name!r} ({place}) cannot be imported: {type(error).__name__}: {error}. "
                "Mend its package, or uninstall it."
            ) from error

    def _added(self) -> dict[str, str]:
        return dict(sorted((entry.name, entry.value) for entry in metadata.entry_points(group=self.entry_points)))


# A spec's analyses run in this order, so each comes after those whose results it may read.
ANALYSES = Registry(
    "analysis",
    "graphbuilder.analyses",
    {
        "embed": "analytics.embed:Embed",
        "svd": "analytics.svd:Svd",
        "rank": "analytics.rank:Rank",
        "components": "analytics.components:Components",
        "communities": "analytics.communities:Communities",
        "triangles": "analytics.triangles:Triangles",
        "cores": "analytics.cores:Cores",
        "links": "analytics.links:Links",
        "paths": "analytics.paths:Paths",
        "propagate": "analytics.propagate:Propagate",
        "topics": "analytics.topics:Topics",
        "recommend": "analytics.recommend:Recommend",
        "train": "analytics.train:Train",
        "predict": "analytics.predict:Predict",
        "report": "analytics.report:Report",
    },
)
TABLE_FORMATS = Registry(
    "source format",
    "graphbuilder.sources",
    {
        "csv": "sources.infer.guessed:GuessedCsv",
        "tsv": "sources.infer.guessed:GuessedTsv",
        "excel": "sources.infer.guessed:GuessedSheet",
        "neo4j": "sources.infer.guessed:GuessedNeo4j",
        "graphml": "sources.tables.graphs.xml:GraphMlInput",
        "gexf": "sources.tables.graphs.xml:GexfInput",
        "gml": "sources.tables.graphs.texts:GmlInput",
        "pajek": "sources.tables.graphs.texts:PajekInput",
        "networkx": "sources.tables.graphs.texts:NetworkxListInput",
        "node-link": "sources.tables.graphs.node_link:NodeLinkInput",
        "matrix-market": "sources.tables.graphs.market:MarketInput",
        "konect": "sources.infer.guessed:GuessedKonect",
        "jsonl": "sources.tables.jsonl:JsonLinesInput",
        "parquet": "sources.tables.parquet:ParquetInput",
        "delta": "sources.tables.delta:DeltaInput",
    },
)
DOCUMENT_FORMATS = Registry(
    "document format",
    "graphbuilder.documents",
    {
        "mediawiki": "sources.documents.wiki.dump:DumpInput",
        "html": "sources.documents.files:HtmlFiles",
        "warc": "sources.documents.warc:WarcInput",
        "feed": "sources.documents.news:Feeds",
        "reuters": "sources.documents.news:ReutersFiles",
        "text": "sources.documents.files:TextFiles",
        "lines": "sources.documents.lines:LinesInput",
    },
)
EXTRACTORS = Registry(
    "extractor",
    "graphbuilder.extractors",
    {
        "wiki-links": "sources.extractors.links:LinkExtractor",
        "wiki-words": "sources.extractors.words:Words",
        "web-links": "sources.extractors.links:LinkExtractor",
        "doc-words": "sources.extractors.words:Words",
        "noun-context": "sources.extractors.nouns:NounContexts",
    },
)
EXPORT_FORMATS = Registry(
    "export format",
    "graphbuilder.exports",
    {
        "csv": "exports.tables:Csv",
        "dgl": "exports.dgl:Dgl",
        "gexf": "exports.xml:Gexf",
        "graphar": "exports.graphar:GraphAr",
        "graphlab": "exports.graphlab:GraphLab",
        "graphml": "exports.xml:GraphMl",
        "json": "exports.json_lines:JsonLines",
        "ladybug": "exports.ladybug:Ladybug",
        "neo4j": "exports.neo4j:Neo4j",
        "neptune": "exports.neptune:Gremlin",
        "neptune-opencypher": "exports.neptune:OpenCypher",
        "npy": "exports.vectors:Npy",
        "ntriples": "exports.ntriples:NTriples",
        "parquet": "exports.tables:Parquet",
        "pyg": "exports.pyg:Pyg",
        "vectors": "exports.vectors:Vectors",
        "word2vec": "exports.vectors:Word2Vec",
    },
)


def added_reader(format: str | None) -> str | None:
    """The module of a source format that a package adds."""
    if not format or format in TABLE_FORMATS.own or format in DOCUMENT_FORMATS.own:
        return None
    return (TABLE_FORMATS if format in TABLE_FORMATS else DOCUMENT_FORMATS).locate(format).partition(":")[0]
