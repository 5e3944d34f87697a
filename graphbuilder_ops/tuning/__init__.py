"""The search for the settings under which a job runs fastest."""
