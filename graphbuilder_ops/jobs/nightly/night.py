from graphbuilder_ops.jobs.running.night import run as run
