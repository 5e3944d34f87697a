"""Rows in blocks, and the operations on them that stages, exports and analyses share."""
