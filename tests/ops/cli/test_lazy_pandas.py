import subprocess
import sys

import pytest

SCRIPT = """
import sys
from graphbuilder_ops.cli.lazy_pandas import defer_pandas
defer_pandas()
import pyarrow as pa
pa.table({"a": [1]})
assert "pandas" not in sys.modules
import pandas as pd
assert pa.table(pd.DataFrame({"a": pd.Series([1.0, float("nan")])}))["a"].to_pylist() == [1.0, None]
"""


def test_pyarrow_imports_no_pandas_but_knows_it_once_users_code_does():
    pytest.importorskip("pandas")
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
