"""A graph as an Airflow Asset, with an event for each new snapshot."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from airflow.sdk import Asset

from graphbuilder_engine.storage import S3
from graphbuilder_ops.jobs.nightly.plan import Step, plan
from graphbuilder_ops.spec.load import SpecLike, load_spec

GROUP = "graphbuilder"
BROKEN_TAG = "broken spec"


def graph_asset(spec: SpecLike, aws_conn_id: str | None = None) -> Asset:
    """The plugin's page reads the graph with the AWS connection, by default the spec's.

    Its name is its place. Airflow lets a URI have one name, and a DAG that is gone keeps holding that, so an asset
    with the spec's name would be inactive once the spec is renamed.
    """
    checked = load_spec(spec)
    root, aws_conn_id = checked.graph_uri(), aws_conn_id or checked.airflow.aws_conn_id
    uri = root if root.startswith(S3) else Path(root).as_uri()
    extra: dict[str, Any] = {"name": checked.name, "steps": [_outline(step) for step in plan(checked)]}
    return Asset(name=uri, uri=uri, group=GROUP, extra=extra | ({"aws_conn_id": aws_conn_id} if aws_conn_id else {}))


def _outline(step: Step) -> dict[str, Any]:
    """For the page, as the API server may have no specs."""
    places = {name: step.settings[name] for name in ("out", "into", "connection") if step.settings.get(name)}
    return {"job": step.job, "name": step.name, "kind": step.kind, "makes": step.makes, "settings": places}


def result_asset(spec: SpecLike, name: str) -> Asset:
    """It gets an event from each run of the refresh job that computes this result."""
    label, group = f"{load_spec(spec).name}:{name}", f"{GROUP} result"
    try:
        return Asset(name=label, group=group)
    except ValueError:  # the name is also the URI, and Airflow has rules for a scheme such as `airflow` or `s3`
        return Asset(name=label, uri=f"x-{GROUP}:{label}", group=group)


def inputs_asset(spec: SpecLike) -> Asset:
    """It gets an event each time the spec's files have changed."""
    return Asset(name=f"{load_spec(spec).name}/inputs", group=f"{GROUP} inputs")


def graph_root(asset_uri: str) -> str:
    return unquote(urlsplit(asset_uri).path) if asset_uri.startswith("file:") else asset_uri.rstrip("/")
