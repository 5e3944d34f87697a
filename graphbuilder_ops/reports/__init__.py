"""One self-contained page about a graph."""
