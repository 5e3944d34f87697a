"""Factorizations that update the rows and the columns of a sparse matrix in turn: ALS and LDA."""
