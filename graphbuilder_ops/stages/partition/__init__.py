"""Stage 5: a vertex cut. Each edge goes to one partition, and a vertex is in every partition that has an edge of it."""
