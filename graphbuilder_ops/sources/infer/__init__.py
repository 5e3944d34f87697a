"""Guessing a spec from samples of files. The readers do only what they are told."""
