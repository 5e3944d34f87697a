"""Stage 4: dense ids and permanent uids in place of keys."""
