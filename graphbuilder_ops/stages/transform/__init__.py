"""Stage 3: cleaning the vertices and the edges."""
