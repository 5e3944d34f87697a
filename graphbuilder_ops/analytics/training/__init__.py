"""What `train` learns from, and what it learns."""
