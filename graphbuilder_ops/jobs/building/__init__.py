"""The jobs that make a snapshot, or try a spec."""
