"""Where tasks run: on Apache Spark, or embedded in this process."""
