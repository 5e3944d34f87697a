"""A snapshot and its results as one HTML page. These names are for a package's own panels; see docs/report.md."""

from graphbuilder_ops.reports.drawing import Axis, chart, table
from graphbuilder_ops.reports.subject import Panel, Subject

__all__ = ["Axis", "Panel", "Subject", "chart", "table"]
