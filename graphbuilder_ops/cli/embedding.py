"""The commands for embedding."""

COMMANDS: list = []
