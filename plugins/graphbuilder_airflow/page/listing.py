"""What a graph's store holds."""

import contextlib
import logging
from dataclasses import dataclass, field

from airflow.sdk.exceptions import AirflowException
from botocore.exceptions import BotoCoreError, ClientError

from graphbuilder_airflow.connections import aws_variables
from graphbuilder_airflow.page.catalog import Known, LastRun, Runs
from graphbuilder_airflow.page.changes import Change, change_of
from graphbuilder_airflow.page.freshness import Output, outputs_of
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
    known: Known
    last_run: LastRun | None = None
    latest: Graph | None = None
    snapshots: list[Graph] = field(default_factory=list)
    """The newest first."""
    changes: dict[int, Change] = field(default_factory=dict)
    built_by: dict[int, tuple[str, str]] = field(default_factory=dict)
    outputs: list[Output] = field(default_factory=list)
    reports: dict[str, Result] = field(default_factory=dict)
    has_older: bool = False
    problem: str | None = None


def read_listing(known: Known, runs: Runs, count: int = 0, before: int | None = None) -> Listing:
    """The latest snapshot, and `count` of those with ids below `before`. A store's failure is the listing's."""
    listing = Listing(known, runs.last(known.dag_id) if runs.may_see(known.dag_id) else None)
    try:
        if known.uri:
            with reading_s3_with(aws_variables(known.aws_conn_id)):
                _read_store(listing, runs, count, before)
    except STORE_ERRORS as error:
        _log.warning("Could not read %s: %s", known.root, error)
        listing.problem = str(error)
    return listing


def _read_store(listing: Listing, runs: Runs, count: int, before: int | None) -> None:
    log = Log(Location(listing.known.root))
    if not (head := log.head()):
        return
    listing.latest = Graph.at(log, head.latest)
    results = listing.latest.results()
    listing.reports = {name: result for name, result in results.items() if result.page}
    number = min(head.number, before - 1) if before else head.number
    while number > 0 and len(listing.snapshots) < count:
        snapshot = log.entry(number).newest
        with contextlib.suppress(CollectedError):
            listing.snapshots.append(Graph.at(log, snapshot))
        number = snapshot.id - 1
    listing.has_older = number > 0
    shown = {graph.id: graph for graph in (listing.latest, *listing.snapshots)}
    listing.changes = {id: change_of(graph, shown) for id, graph in shown.items()}
    listing.built_by = runs.that_built(listing.known.uri, shown)
    listing.outputs = outputs_of(listing.known, listing.latest, results, runs)
