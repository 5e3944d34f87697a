"""The erase job: finding some vertices in all that a graph's folder holds, and writing that again without them."""
