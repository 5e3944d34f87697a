"""GraphBuilder in Airflow: operators, and the DAGs of a spec.

Airflow loads this package as a plugin in each of its processes, so every name loads on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphbuilder_airflow.assets import graph_asset as graph_asset
    from graphbuilder_airflow.assets import result_asset as result_asset
    from graphbuilder_airflow.factory import spec_dags as spec_dags
    from graphbuilder_airflow.form import trigger_form as trigger_form
    from graphbuilder_airflow.operators import *  # noqa: F403

_HOMES = {
    "graph_asset": "assets",
    "result_asset": "assets",
    "spec_dags": "factory",
    "trigger_form": "form",
}


def __getattr__(name: str) -> Any:
    home = _HOMES.get(name, "operators" if name.endswith(("Operator", "Sensor")) else None)
    if not home:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)
