"""Operators. They pass only URIs to each other, and import their jobs when they run."""

from graphbuilder_airflow.operators.building import (
    BuildOperator,
    CompressOperator,
    ExtractOperator,
    PartitionOperator,
    SerializeOperator,
    TabulateOperator,
    TransformOperator,
)
from graphbuilder_airflow.operators.handoff import ExportOperator, LoadOperator
from graphbuilder_airflow.operators.refreshing import RefreshOperator
from graphbuilder_airflow.operators.retaining import RetainOperator
from graphbuilder_airflow.operators.sensors import MarkerSensor, NewFilesSensor
from graphbuilder_airflow.operators.tuning import TuneOperator

__all__ = [
    "BuildOperator",
    "CompressOperator",
    "ExportOperator",
    "ExtractOperator",
    "LoadOperator",
    "MarkerSensor",
    "NewFilesSensor",
    "PartitionOperator",
    "RefreshOperator",
    "RetainOperator",
    "SerializeOperator",
    "TabulateOperator",
    "TransformOperator",
    "TuneOperator",
]
