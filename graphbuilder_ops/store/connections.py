"""Named connections to databases. Only a name travels: each process finds the URI in its own environment."""

import json
import os
import re
from typing import Any
from urllib.parse import quote, unquote, urlencode

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.spec.origins import SECRET_OPTION


def connection_variable(name: str) -> str:
    return f"GRAPHBUILDER_CONN_{name.upper()}"


def find_connection(name: str) -> str:
    variable = connection_variable(name)
    if not (uri := os.environ.get(variable) or os.environ.get(f"AIRFLOW_CONN_{name.upper()}")):
        raise GraphBuilderError(f"The connection {name!r} is not set. Set {variable} to its URI, wherever tasks run.")
    return connection_uri(json.loads(uri)) if uri.startswith("{") else uri


def connection_uri(fields: dict[str, Any]) -> str:
    """From the fields of an Airflow connection."""
    if fields.get("conn_type") in ("sqlite", "duckdb"):
        return fields["host"]
    extra = fields.get("extra") or {}
    extra = json.loads(extra) if isinstance(extra, str) else extra
    if "adbc_uri" in extra:  # each other driver spells its address in a way of its own
        return extra["adbc_uri"]
    scheme, port, options = "postgresql", 5432, {name: value for name, value in extra.items() if name.startswith("ssl")}
    if fields.get("conn_type") == "neo4j":
        trust = (
            "+ssc" if extra.get("certs_self_signed") else "+s" * any(map(extra.get, ("certs_trusted_ca", "encrypted")))
        )
        scheme, port, options = ("neo4j" if extra.get("neo4j_scheme") else "bolt") + trust, 7687, {}
    login = ":".join(quote(fields[name], safe="") for name in ("login", "password") if fields.get(name))
    address = f"{quote(fields.get('host') or '', safe='')}:{fields.get('port') or port}"
    return f"{scheme}://{login}@{address}/{quote(fields.get('schema') or '')}?{urlencode(options)}".rstrip("?")


def without_secrets(message: str, uri: str) -> str:
    for password in re.findall(r"^(?:.*?://)?[^:/]*:(?!//)(.+)@", uri) + re.findall(SECRET_OPTION, uri):
        for secret in sorted({password, unquote(password), *re.split(r"[@/]", password)} - {""}, key=len, reverse=True):
            message = message.replace(secret, "***")
    return message
