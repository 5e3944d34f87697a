"""`init`: a first spec, guessed from samples of the files."""
