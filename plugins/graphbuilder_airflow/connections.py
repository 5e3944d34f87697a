"""Airflow's connections, as the environment variables that jobs read. So no secret is in an argument or a file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from airflow.sdk import BaseHook

from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.store.connections import connection_uri, connection_variable


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def aws_variables(conn_id: str | None) -> dict[str, str]:
    if not conn_id:
        return {}
    from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook

    BaseHook.get_connection(conn_id)  # the hook would take a misspelt name for the machine's own credentials
    hook = AwsBaseHook(conn_id, client_type="s3")
    settings = hook.conn_config
    places = {"AWS_ENDPOINT_URL_S3": settings.get_service_endpoint_url("s3"), "AWS_REGION": settings.region_name}
    variables = {name: value for name, value in places.items() if value}
    if settings.aws_access_key_id or settings.role_arn or settings.profile_name:
        keys = hook.get_credentials()  # which also masks them in the log
        variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"] = keys.access_key, keys.secret_key
        variables["AWS_SESSION_TOKEN"] = keys.token or ""
    return variables


def database_variables(spec: Spec) -> dict[str, str]:
    return connection_variables({source.connection for source in spec.used_sources().values() if source.connection})


def connection_variables(names: Iterable[str]) -> dict[str, str]:
    fields = ("conn_type", "host", "port", "login", "password", "schema", "extra")
    found = {name: BaseHook.get_connection(name) for name in names if connection_variable(name) not in os.environ}
    return {
        connection_variable(name): connection_uri({field: getattr(connection, field) for field in fields})
        for name, connection in found.items()
    }


def connection_address(name: str) -> str:
    """Its URI, with any password."""
    return connection_variables([name]).get(connection_variable(name)) or os.environ[connection_variable(name)]
