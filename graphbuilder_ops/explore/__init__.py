"""Looking inside a snapshot without an engine: one vertex, its neighbours, and SQL."""
