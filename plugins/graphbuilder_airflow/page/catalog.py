"""Which graphs Airflow knows of, and what their stores hold."""

import contextlib
import logging
from collections.abc import Collection
from dataclasses import dataclass, field

from airflow.models.asset import AssetModel, TaskInletAssetReference, TaskOutletAssetReference
from airflow.sdk.exceptions import AirflowException
from airflow.utils.session import create_session
from botocore.exceptions import BotoCoreError, ClientError
from sqlalchemy import select

from graphbuilder_airflow.assets import GROUP, graph_root
from graphbuilder_airflow.connections import aws_variables
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, reading_s3_with
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.log import CollectedError, Log
from graphbuilder_ops.store.results import Result

PAGE_SIZE = 20
STORE_ERRORS = (GraphBuilderError, OSError, AirflowException, BotoCoreError, ClientError)
_log = logging.getLogger(__name__)


@dataclass
class Listing:
    name: str
    root: str
    dag_id: str
    aws_conn_id: str | None
    latest: Graph | None = None
    snapshots: list[Graph] = field(default_factory=list)
    """The newest first."""
    reports: dict[str, Result] = field(default_factory=dict)
    has_older: bool = False
    problem: str | None = None


def graphs_of(dag_ids: Collection[str]) -> list[Listing]:
    """The graphs that these DAGs build or read, each with the DAG that builds it if that is among them."""
    found: dict[str, Listing] = {}
    with create_session() as session:
        for reference in (TaskOutletAssetReference, TaskInletAssetReference):
            query = select(AssetModel.name, AssetModel.uri, AssetModel.extra, reference.dag_id).join(
                reference, reference.asset_id == AssetModel.id
            )
            for name, uri, extra, dag_id in session.execute(query.where(AssetModel.group == GROUP)):
                if dag_id in dag_ids:
                    found.setdefault(uri, Listing(name, graph_root(uri), dag_id, extra.get("aws_conn_id")))
    return sorted(found.values(), key=lambda listing: listing.name)


def fill(listing: Listing, count: int = 0, before: int | None = None) -> Listing:
    """Read the latest snapshot, and `count` of those with ids below `before`. A store's failure is the listing's."""
    log = Log(Location(listing.root))
    try:
        with reading_s3_with(aws_variables(listing.aws_conn_id)):
            entry = log.head()
            listing.latest = Graph.at(log, entry.latest) if entry else None
            results = listing.latest.results() if listing.latest else {}
            listing.reports = {name: result for name, result in results.items() if result.page}
            number = min(entry.number + 1, before or entry.number + 1) - 1 if entry else 0
            while number > 0 and len(listing.snapshots) < count:
                snapshot = log.entry(number).newest
                with contextlib.suppress(CollectedError):
                    listing.snapshots.append(Graph.at(log, snapshot))
                number = snapshot.id - 1
            listing.has_older = number > 0
    except STORE_ERRORS as error:
        _log.warning("Could not read %s: %s", listing.root, error)
        listing.problem = str(error)
    return listing
