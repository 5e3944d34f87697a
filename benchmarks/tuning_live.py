"""Tune the Spark SQL build from Spark's stock settings, or our own build, on a generated edge list.

usage: python benchmarks/tuning_live.py FOLDER {spark-sql,spark,embedded} [--edges N] [--trials N]
It goes on where an earlier run stopped.
"""

import argparse
import os
import sys
from pathlib import Path

import make_edges
from build import SETTINGS
from measure import GRAPHBUILDER, HERE

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("job", choices=["spark-sql", "spark", "embedded"])
parser.add_argument("--edges", type=int, default=1_000_000)
parser.add_argument("--trials", default="15")
options = parser.parse_args()
source = options.folder.resolve() / f"edges-{options.edges}"
if not source.exists():
    make_edges.main(source, options.edges, seed=0)
if options.job == "spark-sql":
    submit = [
        Path(sys.executable).with_name("spark-submit"),
        "--master",
        "local[*]",
        "--conf",
        "spark.ui.enabled=false",
    ]
    job = ["--profile", f"{source}-sql.profile", "--", *submit, HERE / "peers/build_spark_sql.py", source, "{scratch}"]
else:
    (spec := source.with_suffix(".yaml")).write_text(f"as: edges\nout: graph\nsources: {{input: {source.name}}}\n")
    job = [spec, "--engine", options.job, *(f"--set={it}" for it in [*SETTINGS, "partition.method=grid"])]
os.execv(sys.executable, [*GRAPHBUILDER, "tune", "--trials", options.trials, *job])
