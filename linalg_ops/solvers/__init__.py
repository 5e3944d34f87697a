"""The methods behind `svd`. Each takes a matrix with at least as many rows as columns."""
