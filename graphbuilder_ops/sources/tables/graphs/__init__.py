"""The formats that hold a whole graph. Each file gives a table of vertices and a table of edges."""
