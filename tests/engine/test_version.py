"""Which edits make cached work and results stale."""

import ast
import io
import shutil
import subprocess
import sys
import tokenize

import pytest

from graphbuilder_engine import version
from tests.support import ROOT

EXTRACTION, RANK = "graphbuilder_ops.sources graphbuilder_ops.stages.extract", "graphbuilder_ops.analytics.rank"


def digests(folder):
    code = "import sys, graphbuilder_engine.version as v; print(*(v.code_digest(*a.split()) for a in sys.argv[1:]))"
    return subprocess.check_output([sys.executable, "-c", code, EXTRACTION, RANK], cwd=folder, text=True).split()


@pytest.mark.parametrize(
    ("file", "old", "new", "stale"),
    [
        ("cli/building.py", "Where the spec goes", "Where it goes", [False, False]),
        ("spec/sources.py", "The decimal mark.", "The mark\n    in decimals.", [False, False]),
        ("registry.py", '"analysis"', '"job"', [False, False]),
        ("reports/drawing.py", "_LONGEST = 300", "_LONGEST = 30", [False, False]),
        ("exports/neo4j.py", "--strict=true", "--strict=false", [False, False]),
        ("analytics/topics/compute.py", '"document"', '"text"', [False, False]),
        ("analytics/rank/compute.py", "_TOP = 10", "_TOP = 11", [False, True]),
        ("analytics/programs/loops.py", "_AHEAD = 160", "_AHEAD = 16", [False, True]),
        ("sources/tables/csv_tokens.py", "1 << 21", "1 << 22", [True, False]),
        ("sources/extractors/seeds.json", "actor", "actress", [True, False]),
        ("tables/hashing.py", "digest_size=32", "digest_size=64", [True, True]),
    ],
)
def test_only_the_code_that_made_something_makes_it_stale(tmp_path, file, old, new, stale):
    for package in version._PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    before, edited = digests(tmp_path), tmp_path / "graphbuilder_ops" / file
    assert old in edited.read_text()
    edited.write_text(edited.read_text().replace(old, new, 1))
    assert [one != other for one, other in zip(before, digests(tmp_path), strict=True)] == stale


def test_nothing_but_docstrings_and_comments_is_ignored():
    def tokens(text, without=()):
        found = tokenize.generate_tokens(io.StringIO(text).readline)
        return [
            it.string for it in found if it.string.strip() and it.type != tokenize.COMMENT and it.start not in without
        ]

    for file in (file for package in version._PACKAGES for file in (ROOT / package).rglob("*.py")):
        statements = (node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Expr))
        prose = {(it.lineno, it.col_offset) for it in statements if isinstance(getattr(it.value, "value", None), str)}
        kept = version._PROSE.sub(rb"\1", b"\n" + file.read_bytes()).decode()
        assert tokens(kept) == tokens(file.read_text(), prose), file
