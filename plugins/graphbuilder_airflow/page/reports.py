"""A graph's committed reports."""

import hashlib

from fastapi import HTTPException

from graphbuilder_airflow.connections import aws_variables
from graphbuilder_airflow.page.catalog import Listing
from graphbuilder_engine.storage import reading_s3_with


def read_report(listing: Listing, name: str) -> bytes:
    if listing.problem:
        raise HTTPException(502, f"{listing.root} could not be read: {listing.problem}")
    if not (result := listing.reports.get(name)) or not result.page:
        raise HTTPException(404, "There is no such report. Add `report` to the spec's `refresh` section.")
    try:
        with reading_s3_with(aws_variables(listing.aws_conn_id)):
            page = result.page.read()
    except OSError as error:
        raise HTTPException(502, f"{result.page} could not be read: {error}") from None
    if hashlib.sha256(page).hexdigest() != result.manifest.files[0].sha256:
        raise HTTPException(502, f"{result.page} was altered. Make the report again.")
    return page
