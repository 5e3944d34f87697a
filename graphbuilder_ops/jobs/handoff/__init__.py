"""The jobs that give a snapshot, or its changes, to another tool."""
