"""Distributed matrices, their products and their decompositions, embedded or on Spark. See docs/linalg.md."""

from linalg_ops.blocks import BlockMatrix
from linalg_ops.coordinates import CoordinateMatrix
from linalg_ops.cut import CutMatrix
from linalg_ops.decompose import PCA, SVD, pca, svd
from linalg_ops.formats.market import read_matrix_market
from linalg_ops.formats.tables import read_entries, read_rows
from linalg_ops.matrix import Matrix, Operator
from linalg_ops.nets.model import MLP
from linalg_ops.nets.training import Trained, gradient, train
from linalg_ops.rows import RowMatrix
from linalg_ops.solvers.problem import NotConverged
from linalg_ops.workspace import Workspace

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
