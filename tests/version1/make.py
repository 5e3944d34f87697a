"""Write the folder `stored` with a GraphBuilder whose format is version 1:  OLD_PYTHON -I tests/version1/make.py"""

import shutil
from pathlib import Path

import graphbuilder_ops as gb
from graphbuilder_ops.store.manifest import FORMAT_VERSION

SPEC = """\
name: ferries
sources: {sailings: sailings.csv}
edges:
  SAILS: {from: sailings, source: {type: Port, key: from}, target: {type: Port, key: to}, weight: trips}
partition: {parts: 2}
"""
NIGHTS = {
    "2025-03-01": "Aden,Bari,2\nBari,Cork,1\nCork,Aden,3\nCork,Doha,1\n",
    "2025-03-02": "Aden,Bari,2\nBari,Cork,1\nCork,Aden,3\nBari,Elba,4\n",  # Doha retires
    "2072-03-03": "Aden,Faro,9\nBari,Faro,9\nCork,Faro,9\n",  # a bad night with a mistyped date, which is rolled back
}

if __name__ == "__main__":
    assert FORMAT_VERSION == 1
    work = Path("/tmp/ferries")  # manifests name their input, so this is the same on every machine
    work.mkdir()
    (work / "spec.yaml").write_text(SPEC)
    for night, rows in NIGHTS.items():
        (work / "sailings.csv").write_text(f"from,to,trips\n{rows}")
        graph = gb.build(work / "spec.yaml", out=work / "graph", as_of=night)
        gb.rank(graph)
        if graph.id == 3:
            gb.export(graph, "neptune", work / "graph/exports/3/neptune")
    gb.rollback(work / "graph", 3)
    shutil.rmtree(work / "graph" / "_work")
    shutil.rmtree(stored := Path(__file__).parent / "stored", ignore_errors=True)
    shutil.move(work, stored)
