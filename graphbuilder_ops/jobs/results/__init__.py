"""The jobs that compute or read a snapshot's results."""
