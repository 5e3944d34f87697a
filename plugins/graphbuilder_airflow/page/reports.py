"""A graph's committed reports."""

import hashlib

from fastapi import HTTPException

from graphbuilder_airflow.connections import aws_variables
from graphbuilder_airflow.page.catalog import Known
from graphbuilder_airflow.page.listing import STORE_ERRORS
from graphbuilder_engine.storage import Location, reading_s3_with
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.log import Log


def read_report(known: Known, name: str) -> bytes:
    try:
        with reading_s3_with(aws_variables(known.aws_conn_id)):
            head = (log := Log(Location(known.root))).head()
            if not (head and (result := Graph.at(log, head.latest).find_result(name)) and result.page):
                raise HTTPException(404, "There is no such report. Add `report` to the spec's `refresh` section.")
            page = result.page.read()
    except STORE_ERRORS as error:
        raise HTTPException(502, f"{known.root} could not be read: {error}") from None
    if hashlib.sha256(page).hexdigest() != result.manifest.files[0].sha256:
        raise HTTPException(502, f"{result.page} was altered. Make the report again.")
    return page
