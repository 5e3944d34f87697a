"""Loads the export in this folder into PyTorch Geometric. It needs numpy and pyarrow, and not GraphBuilder."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from torch_geometric.data import HeteroData


def load(folder: Path = Path(__file__).parent) -> HeteroData:
    """keys/*.parquet has each index's key. For a graph of one vertex type, `to_homogeneous()` gives a Data."""
    graph, data = json.loads((folder / "graph.json").read_text()), HeteroData()

    def joined(chunks: list[dict[str, str]], name: str) -> torch.Tensor:
        return torch.from_numpy(np.concatenate([np.load(folder / chunk[name]) for chunk in chunks]))

    for nodes in graph["nodes"]:
        data[nodes["type"]].num_nodes = nodes["count"]
        for name in nodes["chunks"][0] if nodes["chunks"] else []:
            data[nodes["type"]][name] = joined(nodes["chunks"], name)
    for edges in graph["edges"]:
        ends = pq.read_table([str(folder / chunk["ends"]) for chunk in edges["chunks"]], partitioning=None)
        store = data[tuple(edges["type"])]
        store.edge_index = torch.from_numpy(np.stack([column.to_numpy() for column in ends.columns]))
        store.edge_weight = joined(edges["chunks"], "weight")
    return data
