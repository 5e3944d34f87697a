"""`pyg`: arrays for PyTorch Geometric, and a script that makes a HeteroData of them."""

import json
import re
from importlib import resources

from graphbuilder_ops.exports.base import Export
from graphbuilder_ops.exports.learning import LearningFormat


class Pyg(LearningFormat):
    def write(self, export: Export) -> str:
        arrays, manifest = self.write_arrays(export), export.manifest
        names = export.names([*manifest.vertex_types, *manifest.edge_types], "type", _plain)
        description = {
            "nodes": [
                {
                    "type": names[type],
                    "count": sum(chunk.rows for chunk in chunks),
                    "features": arrays.features[type],
                    "chunks": [chunk.files for chunk in chunks],
                }
                for type, chunks in arrays.nodes.items()
            ],
            "edges": [
                {"type": [names[name] for name in relation], "chunks": [chunk.files for chunk in chunks]}
                for relation, chunks in arrays.edges.items()
            ],
            "classes": arrays.classes,
        }
        (export.folder / "graph.json").write(json.dumps(description, indent=1).encode())
        (export.folder / "load.py").write(resources.files(__package__).joinpath("pyg_loader.py").read_bytes())
        return f"data = runpy.run_path({(export.destination / 'load.py').uri!r})['load']()    # Python, on a local copy"


def _plain(name: str) -> str:
    """PyG makes module names of types, and joins them with two underscores."""
    return re.sub(r"[\W_]+", "_", name)
