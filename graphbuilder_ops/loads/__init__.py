"""One module for each database that a snapshot can be loaded into."""
