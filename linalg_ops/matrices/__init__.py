"""The layouts of a distributed matrix, and their sums and products."""
