"""Extractors turn records into rows of vertices and edges, before the mappings see them."""
