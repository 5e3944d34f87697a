"""The commands for report."""

COMMANDS: list = []
