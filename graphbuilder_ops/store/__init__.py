"""Snapshots at rest: manifests, the commit log, and reading."""
