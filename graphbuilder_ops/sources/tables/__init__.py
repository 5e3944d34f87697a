"""One module for each kind of input. Each gives batches of rows, with the place of every row."""
