"""The jobs that check, cut anew, restore and remove what a graph has stored."""
