"""`dgl`: DGL's chunked graph format, with the owners of the vertex cut as its partition assignment."""

import json
import re
import shlex
from functools import partial
from typing import Any

from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Export
from graphbuilder_ops.exports.joining import Extent, join_parts, save_part
from graphbuilder_ops.exports.learning import ArrayChunk, LearningFormat
from graphbuilder_ops.exports.values import as_text, concatenated
from graphbuilder_ops.store.tables import read_parquet


class Dgl(LearningFormat):
    def write(self, export: Export) -> str:
        arrays, manifest = self.write_arrays(export), export.manifest
        names = export.names(
            [*manifest.vertex_types, *manifest.edge_types], "type", lambda name: re.sub(r"[^\w-]", "_", name)
        )
        nodes = {names[type]: chunks for type, chunks in arrays.nodes.items() if chunks}
        edges = {":".join(map(names.__getitem__, relation)): chunks for relation, chunks in arrays.edges.items()}
        metadata: dict[str, Any] = {"graph_name": re.sub(r"\W", "_", manifest.name)}
        for what, sets in (("node", nodes), ("edge", edges)):
            sizes = [[chunk.rows for chunk in chunks] for chunks in sets.values()]
            metadata |= {
                f"{what}_type": list(sets),
                f"num_{what}s_per_chunk": sizes,
                f"num_{what}s_per_type": list(map(sum, sizes)),
            }
            metadata[f"{what}_data"] = {
                name: {array: _files("numpy", chunks, array) for array in chunks[0].files if array != "ends"}
                for name, chunks in sets.items()
            }
        metadata["edges"] = {name: _files("parquet", chunks, "ends") for name, chunks in edges.items()}
        (export.folder / "metadata.json").write(json.dumps(metadata, indent=1).encode())
        (export.folder / "columns.json").write(
            json.dumps({"x": arrays.features, "y": arrays.classes}, indent=1).encode()
        )
        for type, kind in (pair for pair in manifest.vertex_types.items() if pair[1].count):
            files = [export.graph.folder / file.path for file in kind.placement]
            owners = export.runner.map(files, partial(_save_owners, export.runner.folder))
            join_parts(export.runner, export.folder / f"partitions/{names[type]}.txt", owners)
        assignment = {"version": "1.0.0", "num_parts": manifest.partition.parts, "algo_name": "random"}
        (export.folder / "partitions/partition_meta.json").write(json.dumps(assignment).encode())
        folder = shlex.quote(export.destination.uri)
        places = f"--in-dir {folder} --partitions-dir {folder}/partitions"
        return f"python DGL/tools/dispatch_data.py {places} --out-dir OUT --ip-config IPS"


def _files(format: str, chunks: list[ArrayChunk], array: str) -> dict[str, Any]:
    return {"format": {"name": format}, "data": [chunk.files[array] for chunk in chunks]}


def _save_owners(folder: Location, placement: Location) -> Extent:
    return save_part(folder, [concatenated(as_text(read_parquet(placement, ["owner"])[0]), "\n")])
