"""The pages that list graphs and snapshots. Only the API server imports them."""
