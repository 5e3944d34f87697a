"""Distributed matrices, their products and their factorizations."""
