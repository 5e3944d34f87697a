"""The commands for factors."""

COMMANDS: list = []
