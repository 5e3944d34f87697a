"""Readers of documents: each gives one record for a page, a story or a file."""
