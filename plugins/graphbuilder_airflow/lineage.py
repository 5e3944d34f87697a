"""What a task read and wrote, as OpenLineage names datasets. Only Airflow's OpenLineage provider imports this."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import openlineage_sql
from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import dataset_version_dataset, output_statistics_output_dataset

from graphbuilder_airflow.account import Account, Place
from graphbuilder_airflow.connections import connection_address
from graphbuilder_engine.storage import resolve
from graphbuilder_ops.sources.listing import locate, split_at_wildcard
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.sources import Source

_SCHEMES = {"postgresql": "postgres", "bolt": "neo4j"}
_PORTS = {"postgres": 5432, "neo4j": 7687}


def lineage_of(account: Account) -> OperatorLineage:
    inputs = [InputDataset(*_named(place.uri), facets=_version(place)) for place in account.inputs]
    if spec := account.sources_of:
        names = (name for source in spec.used_sources().values() for name in _source_names(spec, source))
        inputs += [InputDataset(*name) for name in dict.fromkeys(names)]
    outputs = [
        OutputDataset(*_named(place.uri), facets=_version(place), outputFacets=_statistics(place))
        for place in account.outputs
    ]
    return OperatorLineage(inputs=inputs, outputs=outputs)


def _named(uri: str) -> tuple[str, str]:
    """The namespace and the name. They hold no credentials."""
    if "://" not in uri:
        return "file", uri
    if uri.startswith("s3://"):
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        return f"s3://{bucket}", key or "/"
    parts = urlsplit(uri)
    scheme = parts.scheme.partition("+")[0]
    scheme = _SCHEMES.get(scheme, scheme)
    port = parts.port or _PORTS.get(scheme)
    return f"{scheme}://{parts.hostname}{f':{port}' if port else ''}", parts.path.strip("/") or scheme


def _source_names(spec: Spec, source: Source) -> Iterator[tuple[str, str]]:
    """A glob goes by the folder where it starts, and a query by the tables that it reads."""
    for path in source.path or []:
        yield _named(split_at_wildcard(locate(spec, source, path))[0].uri)
    if source.table:
        yield source.catalog or "spark_catalog", source.table
    if source.query:
        address = source.database or connection_address(source.connection or "")
        if "://" not in address or address.startswith("sqlite:"):
            is_file = not source.driver or source.driver in ("sqlite", "duckdb")  # or else it may hold a password
            yield from [("file", resolve(address.rpartition("://")[2], spec.origin.folder))] * is_file
            return
        namespace, database = _named(address)
        for table in openlineage_sql.parse([source.query], dialect="postgres").in_tables:
            yield namespace, f"{table.database or database}.{table.schema or 'public'}.{table.name}"


def _version(place: Place) -> dict[str, Any]:
    if not place.snapshot:
        return {}
    return {"version": dataset_version_dataset.DatasetVersionDatasetFacet(datasetVersion=str(place.snapshot))}


def _statistics(place: Place) -> dict[str, Any]:
    if place.rows is None and place.bytes is None:
        return {}
    facet = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=place.rows, size=place.bytes)
    return {"outputStatistics": facet}
