"""Graph in, result out. Nothing here commits."""
