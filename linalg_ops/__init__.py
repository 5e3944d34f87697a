"""Distributed matrices, their products and their decompositions, embedded or on Spark. See docs/linalg.md."""

from graphbuilder_engine.workspace import Workspace
from linalg_ops.formats.market import read_matrix_market
from linalg_ops.formats.tables import read_entries, read_rows
from linalg_ops.matrices import algebra  # noqa: F401 - it registers the sums and products
from linalg_ops.matrices.blocks import BlockMatrix
from linalg_ops.matrices.coordinates import CoordinateMatrix
from linalg_ops.matrices.cut import CutMatrix
from linalg_ops.matrices.matrix import Matrix, Operator
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.nets.model import MLP
from linalg_ops.nets.training import Trained, gradient, train
from linalg_ops.solvers.decompose import PCA, SVD, pca, svd
from linalg_ops.solvers.problem import NotConverged

__all__ = [
    "MLP",
    "PCA",
    "SVD",
    "BlockMatrix",
    "CoordinateMatrix",
    "CutMatrix",
    "Matrix",
    "NotConverged",
    "Operator",
    "RowMatrix",
    "Trained",
    "Workspace",
    "gradient",
    "pca",
    "read_entries",
    "read_matrix_market",
    "read_rows",
    "svd",
    "train",
]
