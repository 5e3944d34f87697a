"""What a spec asks for after its build: the plan of its steps, their schedules, and the names that they use."""
