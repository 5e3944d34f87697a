# The ferry network again, from S3 to S3 on the Spark cluster. It has no schedule, so trigger it.
name: ferries
out: s3://graphs/ferries
airflow: {spark_conn_id: spark, aws_conn_id: s3, tasks: one}
as: edges
sources:
  input: {path: s3://graphs/input/sailings.csv, wait_for: _SUCCESS}
partition: {parts: 2}
gates: {min_edges: 10, max_change: 25%}
export: [json]
