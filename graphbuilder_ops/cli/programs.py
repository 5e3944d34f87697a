"""The commands for programs."""

COMMANDS: list = []
