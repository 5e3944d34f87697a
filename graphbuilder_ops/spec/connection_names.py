"""The name of a connection. What is given in its place is often a URI with a password, so no message shows it."""

import re
from typing import Annotated

from pydantic import AfterValidator


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w+", name):
        raise ValueError(
            "this takes a name of letters, digits and underscores, and no URI. Write `connection: prod`, and put the "
            "URI in the variable GRAPHBUILDER_CONN_PROD or in the Airflow connection prod."
        )
    return name


ConnectionName = Annotated[str, AfterValidator(_check_name)]
