"""Stage 6: the snapshot's files and statistics."""
