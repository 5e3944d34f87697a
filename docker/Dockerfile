# Built from the repository's root. Airflow and Spark share one image, so driver and workers run the same code.

FROM mambaorg/micromamba:2 AS s3
RUN micromamba install --yes --name base --channel conda-forge minio-server && micromamba clean --all --yes
USER root
RUN install --directory --owner "$MAMBA_USER" /srv/s3
USER $MAMBA_USER

FROM python:3.11-slim-bookworm AS graphbuilder
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/venv UV_NO_CACHE=1 PATH=/opt/venv/bin:$PATH
WORKDIR /opt/graphbuilder
COPY . .
RUN uv sync --locked --no-editable --no-default-groups --extra airflow --extra spark --extra databases --extra delta \
    && uv pip install --python "$UV_PROJECT_ENVIRONMENT" "psycopg[binary]"
RUN useradd --create-home graphbuilder && install --directory --owner graphbuilder /srv/airflow /srv/spark
USER graphbuilder
WORKDIR /home/graphbuilder
