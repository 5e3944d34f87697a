"""Telling when a spec's input files have changed, and have come to rest."""

from datetime import UTC, datetime

from graphbuilder_engine.storage import Location
from graphbuilder_ops.sources.arrival import awaited, on_date
from graphbuilder_ops.sources.listing import NoInput, list_inputs, listing_digest
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.store.leases import WORK

_LAST_LOOK = f"{WORK}/watched"


def settled_inputs(spec: Spec) -> str | None:
    """A digest of the files' names and versions, if the last look saw the same. None while any is still to come."""
    root, dated = Location(spec.graph_uri()), on_date(spec, datetime.now(UTC))
    if awaited(dated):
        return None
    try:
        listing = listing_digest(list_inputs(dated, root))
    except (NoInput, FileNotFoundError):  # a writer may rename its file while it is being listed
        return None
    if (file := root / _LAST_LOOK).exists() and file.read() == listing.encode():
        return listing
    file.write(listing.encode())
    return None
