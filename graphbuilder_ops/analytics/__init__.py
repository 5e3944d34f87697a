"""Graph in, result out. Nothing here commits. docs/results.md shows how to add an analysis."""

from graphbuilder_ops.analytics.base import Analysis

__all__ = ["Analysis"]
