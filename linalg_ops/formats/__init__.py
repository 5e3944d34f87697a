"""Matrices from and to tables and files."""
