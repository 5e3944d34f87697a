"""The commands for history."""

COMMANDS: list = []
