"""Stage 1: from sources to distinct vertices, and edges between their fingerprints."""
