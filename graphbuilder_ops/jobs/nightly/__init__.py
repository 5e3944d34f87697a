"""All that a spec asks for after its build: the plan, and the job that runs it without a scheduler."""
