"""The commands for tuning."""

COMMANDS: list = []
