"""The commands for partition."""

COMMANDS: list = []
