"""One module for each format that a snapshot can be handed over in."""
