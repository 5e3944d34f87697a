"""The job that finds the fastest engine settings, and its trials."""
