"""Damaged files give valid rows or an error for the user: never a crash, and never text that is not UTF-8."""

import bz2
import gzip
import os
import random
from collections import Counter

import pyarrow as pa
import pytest

from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops import load_spec
from graphbuilder_ops.sources.documents.formats import open_format
from graphbuilder_ops.sources.extractors.tokens import tokenize
from graphbuilder_ops.sources.tables.formats import extension_of, open_file
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from linalg_ops import Workspace
from linalg_ops.formats.market import read_matrix_market
from tests.ops.sources.documents.test_web import CRAWL
from tests.support import CASES, ROOT

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
DUMP = (CASES / "wiki-hidden-links/dump.xml").read_bytes()
WIKITEXT = (
    "{{box|a=[[Éclair|x]]|{{{1}}}}}\n== H ==\n{|\n|-\n| [[File:a.png|thumb|[[b#c]]]]\n|}\n"
    "[http://a.example t] 東京 l'été "
    "&lt;ref name=a&gt;[[:de:ß]]&lt;/ref&gt;&lt;!-- x --&gt;&lt;nowiki&gt;[[n]]&lt;/nowiki&gt;&amp;#233; &amp;amp; "
    "'''[[a%C3%A9_b]]''' &lt;gallery&gt;\nb.png|[[g]]\n&lt;/gallery&gt; __TOC__"
).encode()
TABLE = 'src,dst,note\r\na,b,"x, ""y""\nz"\nç,\\N,\n"",d,e\n'.encode() * 3
PIECES = [
    *(bytes([it]) for it in b"\0\n\r\t \"',;\\<>&[]{}|:#=%\xc3\xff"),
    *(b"[[", b"]]", b"{{", b"}}", b"{|", b"|}", b"&lt;", b"&gt;", b"&amp;#", b"&#x", b"<![CDATA[", b"<!--", b"</"),
    *(b"<page>", b"9" * 30, b"-1", b"\xef\xbb\xbf", "\U0010ffff".encode(), b"&#xD800;", b"&amp;#1114112;", b"\\ud800"),
]
SAMPLES = {
    "a.csv": (None, TABLE),
    "a.tsv": (None, b"# from to\n1  2\n2\t3\n" + b"4 5\n" * 5),
    "a.csv.gz": (None, gzip.compress(TABLE, mtime=0)),
    "a.jsonl": (None, '{"src": 1, "dst": "é\\n", "n": {"a": [1, 2.5, null]}}\n'.encode() * 3),
    "a.xml": ("mediawiki", DUMP),
    "a.xml.bz2": ("mediawiki", bz2.compress(DUMP) * 2),
    "wikitext.xml": ("mediawiki", WIKITEXT),
    "a.warc": ("warc", b"".join(CRAWL)),
    "a.html": ("html", '<meta charset=latin-1><base href="/d/"><title>é</title><a href="../a%zz?b#c">x</a>'.encode()),
    "a.rss": ("feed", b'<rss version="2.0"><channel><item><title>a &amp; b</title></item></channel></rss>'),
    "a.sgm": ("reuters", b'<REUTERS NEWID="1"><DATE>1</DATE><TEXT><TITLE>a</TITLE><BODY>&lt;b</BODY></TEXT></REUTERS>'),
    "a.cor": ("lines", "one line\n\nçà et là\r\n".encode()),
}


def mutants(sample, seed):
    rng = random.Random(seed)
    for _ in range(ROUNDS):
        data = bytearray(sample)
        for _ in range(rng.choice([1, 1, 2, 4, 12])):
            at, other, size = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 3, 20])
            pieces = [b"", rng.choice(PIECES), rng.choice(PIECES) * rng.choice([2, 70]), data[other : other + 30]]
            data[at : at + size] = rng.choice([*pieces, rng.randbytes(1)])
        yield bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.2 else data)


def outcomes(files, read):
    """How many were read, and how many refused. Anything else fails the test, and shows the file."""
    found = Counter()
    for data in files:
        try:
            read(data)
            found["read"] += 1
        except GraphBuilderError:
            found["refused"] += 1
        except Exception as error:
            error.add_note(repr(data))
            raise
    return found


@pytest.mark.parametrize("name", SAMPLES)
def test_readers(tmp_path, name):
    (format, sample), path = SAMPLES[name], tmp_path / name

    def read(data):
        if name == "wikitext.xml":
            page = b"<page><title>A</title><ns>0</ns><id>1</id><revision><text>%s</text></revision></page>"
            data = b"<mediawiki>" + page % data.replace(b"<", b"&lt;") + b"</mediawiki>"
        path.write_bytes(data)
        file = InputFile(uri=str(path), bytes=len(data), version=f"{path.stat().st_mtime_ns}-{path.stat().st_ctime_ns}")
        stored = [(file, extension_of(name)[1])]
        [input] = open_format(format, stored, Source(), str(tmp_path)) if format else [open_file(file, Source(), set())]
        size = 1 << 20 if len(data) % 2 else 64
        for part in input.parts(size, [probe() for probe in input.probes(size)]) if input.schema.names else []:
            for batch in input.read(part, input.schema.names):
                batch.table.validate(full=True)
                assert len(batch.places) == len(batch.table)
                if "text" in batch.table.column_names:
                    tokenize(
                        pa.concat_arrays([pa.array([""]), *batch.table["text"].fill_null("").chunks])
                    ).distinct.validate(full=True)

    assert outcomes([sample], read) == {"read": 1}
    assert outcomes(mutants(sample, name), read).total() == ROUNDS


def test_specs(tmp_path):
    def read(data):
        (tmp_path / "spec.yaml").write_bytes(data)
        load_spec(tmp_path / "spec.yaml")

    assert outcomes(mutants((ROOT / "examples/openflights.yaml").read_bytes(), 0), read).keys() == {"read", "refused"}


def test_matrix_market(tmp_path):
    def read(data):
        (tmp_path / "a.mtx").write_bytes(data)
        with Workspace(EmbeddedEngine(1)) as space:
            matrix = read_matrix_market(space, tmp_path / "a.mtx")
            if max(matrix.shape) < 10_000:
                matrix.to_scipy()

    sample = b"%%MatrixMarket matrix coordinate real symmetric\n% c\n3 3 3\n1 1 2.5\n3 1 -1e3\n3 2 4\n"
    assert outcomes(mutants(sample, 0), read).keys() == {"read", "refused"}
