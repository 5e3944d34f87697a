"""Looking inside a snapshot without an engine: one vertex, SQL, and the page of `graphbuilder explore`."""
