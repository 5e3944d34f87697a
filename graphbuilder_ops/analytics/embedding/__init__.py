"""The methods of `embed`, and the matrix that they share."""
