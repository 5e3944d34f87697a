"""Vertex programs: gather, apply and scatter, over the vertex cut. See docs/programs.md."""
