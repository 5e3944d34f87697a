"""The job that does all that a spec asks for, without a scheduler."""
