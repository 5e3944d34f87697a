"""Finding a source's files, reading them, and shaping their rows."""
