"""A snapshot as a simple undirected graph, in blocks of whole neighbour lists."""
