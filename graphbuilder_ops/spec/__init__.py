"""The spec: its models, and reading it from YAML."""
