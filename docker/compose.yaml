# Airflow, Postgres, a Spark cluster and an S3 server. docs/clusters.md describes it.
#   python3 docker/make_env.py && docker compose -f docker/compose.yaml up --build
name: graphbuilder

x-image: &image
  build: {context: .., dockerfile: docker/Dockerfile, target: graphbuilder}
  init: true

x-s3-client: &s3-client
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_DEFAULT_REGION: us-east-1
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run docker/make_env.py first}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run docker/make_env.py first}

x-airflow: &airflow
  <<: *image
  environment:
    AIRFLOW_HOME: /srv/airflow
    AIRFLOW__CORE__DAGS_FOLDER: /srv/dags
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run docker/make_env.py first}
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_API_SECRET:?run docker/make_env.py first}
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run docker/make_env.py first}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://postgres:${POSTGRES_PASSWORD:?run docker/make_env.py first}@postgres:5432/postgres
    AIRFLOW_CONN_SPARK: '{"conn_type": "spark", "host": "spark://spark-master:7077"}'
    AIRFLOW_CONN_S3: >-
      {"conn_type": "aws", "login": "${S3_ACCESS_KEY}", "password": "${S3_SECRET_KEY}",
      "extra": {"endpoint_url": "http://s3:9000", "region_name": "us-east-1"}}
  volumes:
    - airflow:/srv/airflow
    - ../dags/graphbuilder_dags.py:/srv/dags/graphbuilder_dags.py:ro
    - ./specs:/srv/dags/specs:ro
  depends_on:
    airflow-migrate: {condition: service_completed_successfully}

x-spark-worker: &spark-worker
  <<: *image
  environment: *s3-client  # workers never get credentials from the driver
  depends_on: [spark-master]

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, --host, localhost], interval: 3s, retries: 20}

  s3:
    build: {context: .., dockerfile: docker/Dockerfile, target: s3}
    platform: linux/amd64  # conda-forge builds MinIO for no other Linux, so an ARM machine emulates it
    command: minio server /srv/s3 --quiet --address 0.0.0.0:9000
    environment:
      MINIO_ROOT_USER: ${S3_ACCESS_KEY}
      MINIO_ROOT_PASSWORD: ${S3_SECRET_KEY}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
      MINIO_CALLHOME_ENABLE: "off"
    volumes: [s3:/srv/s3]
    ports: ["127.0.0.1:9000:9000"]

  upload-example:
    <<: *image
    command: python /srv/upload_example.py /srv/example
    environment: *s3-client
    volumes:
      - ./upload_example.py:/srv/upload_example.py:ro
      - ../dags/specs/data:/srv/example:ro
    depends_on: [s3]

  # Whoever reaches port 7077 can run code on the workers, so only the read-only status page is published.
  spark-master:
    <<: *image
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master --port 7077 --webui-port 8090
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false -Dspark.ui.killEnabled=false
    ports: ["127.0.0.1:8090:8090"]

  spark-worker-1:
    <<: *spark-worker
    command: >-
      spark-class org.apache.spark.deploy.worker.Worker --cores 1 --memory 2g --webui-port 8091
      --work-dir /srv/spark/1 spark://spark-master:7077

  spark-worker-2:
    <<: *spark-worker
    command: >-
      spark-class org.apache.spark.deploy.worker.Worker --cores 1 --memory 2g --webui-port 8092
      --work-dir /srv/spark/2 spark://spark-master:7077

  airflow-migrate:
    <<: *airflow
    command: airflow db migrate
    depends_on:
      postgres: {condition: service_healthy}

  airflow-api:
    <<: *airflow
    command: airflow api-server --host 0.0.0.0 --port 8080
    ports: ["127.0.0.1:8080:8080"]

  airflow-scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs

  airflow-dag-processor:
    <<: *airflow
    command: airflow dag-processor

volumes:
  airflow:
  postgres:
  s3:
